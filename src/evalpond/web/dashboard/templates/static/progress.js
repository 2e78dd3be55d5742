// Polls a run's progress. Once the run has ended, the same URL serves its report or its error.

import { callApi } from "./api.js";

const POLL_INTERVAL_MS = 500;
const ACTIVE_STATE_LABELS = { queued: "Queued", running: "Running" };

const card = document.querySelector("#progress");
const alert = card.querySelector("[role=alert]");
const formatCount = (count) => count.toLocaleString("en");

// Screen readers announce every write, even of the same text.
function updateText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function showProgress({ state, progress: { done, total, errors } }) {
  const errorSuffix = errors ? `, ${formatCount(errors)} with an error` : "";
  updateText(card.querySelector("#state"), ACTIVE_STATE_LABELS[state]);
  updateText(card.querySelector("#counts"), `${formatCount(done)} of ${formatCount(total)} results${errorSuffix}`);
  if (done) Object.assign(card.querySelector("progress"), { max: total, value: done });
}

async function pollStatus() {
  try {
    const status = await callApi("GET", `/api/evals/runs/${card.dataset.id}`);
    if (!(status.state in ACTIVE_STATE_LABELS)) return location.reload();
    showProgress(status);
    updateText(alert, "");
  } catch (error) {
    updateText(alert, error.message);
  }
  setTimeout(pollStatus, POLL_INTERVAL_MS);
}

pollStatus();
