// The form that starts a run.

import { callApi, registerSubmitHandler } from "./api.js";

// The value of the option that shows a text input for a model name.
const CUSTOM_MODEL_OPTION = "model";

const form = document.querySelector("#run");
const { suiteId, target, compareTarget, apiKeyId } = form.elements;
const getModelInput = (select) => form.elements[`${select.name}Model`];

function updateTargetOptions() {
  const suiteTargets = JSON.parse(suiteId.selectedOptions[0].dataset.targets);
  const names = [...new Set([...suiteTargets, ...JSON.parse(form.dataset.projectTargets)])];
  const options = [
    ...names.map((name) => [name, `named:${name}`]),
    ["A model by name…", CUSTOM_MODEL_OPTION],
    ...(suiteTargets.length ? [] : [[`Each example's model, or else ${form.dataset.defaultModel}`, "suite-default"]]),
  ];
  replaceOptions(target, options);
  replaceOptions(compareTarget, [["None", ""], ...options]);
}

function replaceOptions(select, options) {
  const previousValue = select.value;
  select.replaceChildren(...options.map(([label, value]) => new Option(label, value)));
  const isEmptyCustomModel = previousValue === CUSTOM_MODEL_OPTION && !getModelInput(select).value;
  if (!isEmptyCustomModel && options.some(([, value]) => value === previousValue)) select.value = previousValue;
  toggleModelInput(select);
}

function toggleModelInput(select) {
  const input = getModelInput(select);
  input.disabled = input.closest(".field").hidden = select.value !== CUSTOM_MODEL_OPTION;
}

function readTargetSelector(select) {
  if (select.value === CUSTOM_MODEL_OPTION) return { type: "model", id: getModelInput(select).value };
  if (select.value === "suite-default") return { type: "suite-default" };
  return select.value ? { type: "model", id: select.value.replace("named:", "") } : undefined;
}

function findControl(fieldPath) {
  const control = form.elements[fieldPath.split(".")[0]];
  return control?.value === CUSTOM_MODEL_OPTION ? (getModelInput(control) ?? control) : control;
}

async function startRun() {
  const { runId } = await callApi("POST", "/api/evals/runs", {
    suiteId: suiteId.value,
    target: readTargetSelector(target),
    compareTarget: readTargetSelector(compareTarget),
    apiKeyId: apiKeyId.value || undefined,
  });
  location.assign(`/runs/${runId}`);
}

suiteId.addEventListener("change", updateTargetOptions);
for (const select of [target, compareTarget]) select.addEventListener("change", () => toggleModelInput(select));
registerSubmitHandler(form, startRun, findControl);
updateTargetOptions();
