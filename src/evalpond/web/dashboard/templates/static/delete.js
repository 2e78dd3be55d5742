// The dialog that confirms the deletion of a saved suite.

import { callApi, registerSubmitHandler } from "./api.js";

const dialog = document.querySelector("dialog");
const form = dialog.querySelector("form");
const openButton = document.querySelector("#delete");

openButton.disabled = false;
openButton.addEventListener("click", () => dialog.showModal());
document.querySelector("#cancel").addEventListener("click", () => dialog.close());
registerSubmitHandler(form, async () => {
  await callApi("DELETE", `/api/evals/suites/${encodeURIComponent(form.dataset.id)}`);
  location.assign("/suites");
});
