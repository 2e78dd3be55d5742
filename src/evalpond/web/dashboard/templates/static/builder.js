// The suite builder: a form that reads and writes the body of the API's save request.

import { callApi, registerSubmitHandler } from "./api.js";

const BLANK_MESSAGE = { role: "user", content: "" };
const BLANK_EXAMPLE = { input: { messages: [BLANK_MESSAGE] } };

const form = document.querySelector("#builder");
const examples = form.querySelector("#examples");
const suiteId = form.dataset.id;
const draftCase = JSON.parse(form.dataset.draft);

const getControl = (scope, name) => scope?.querySelector(`[name=${name}]`);
const cloneTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
const getMessages = (example) => [...example.querySelectorAll(".message")];

function addMessage(example, { role, content }) {
  const message = cloneTemplate("message");
  const roleSelect = getControl(message, "role");
  if (![...roleSelect.options].some((option) => option.value === role)) roleSelect.add(new Option(role, role));
  roleSelect.value = role;
  getControl(message, "content").value = content;
  example.querySelector(".messages").append(message);
  return message;
}

// `caseData` is a case of the API. It stays on the element, for the fields that the form does not edit.
function addExample(caseData) {
  const { name, model, tags, input, expected } = caseData;
  const example = Object.assign(cloneTemplate("example"), { caseData });
  const values = { name, model, tags: tags?.join(", "), max_tokens: input.max_tokens, ...expected };
  for (const [key, value] of Object.entries(values)) getControl(example, key).value = value ?? "";
  if (caseData.evaluators?.length) showEvaluators(example.querySelector(".extra-evaluators"), caseData);
  for (const message of input.messages) addMessage(example, message);
  examples.append(example);
  return example;
}

// The form cannot edit `evaluators` and `reference`. It shows them, and submits them unchanged.
function showEvaluators(field, { evaluators, reference }) {
  const lines = evaluators.map((evaluator) => JSON.stringify(evaluator));
  if (reference != null) lines.push(`Reference: ${typeof reference === "string" ? reference : JSON.stringify(reference)}`);
  field.querySelector("pre").textContent = lines.join("\n");
  field.hidden = false;
}

function readExample(example) {
  const { id, tags = [], reference } = example.caseData;
  const evaluators = (getControl(example, "evaluators").checked && example.caseData.evaluators) || [];
  const getValue = (name) => getControl(example, name).value;
  const typedTags = getValue("tags").split(",").map((tag) => tag.trim()).filter(Boolean);
  const messages = getMessages(example).map((message) => ({
    role: getControl(message, "role").value,
    content: getControl(message, "content").value,
  }));
  const maxTokens = getValue("max_tokens").trim();
  return {
    id,
    evaluators,
    reference,
    name: getValue("name"),
    model: getValue("model").trim() || null,
    // A tag that was saved through the API may contain a comma.
    tags: getValue("tags") === tags.join(", ") ? tags : typedTags,
    // A value that is not a number is sent as typed, so that the API reports the error.
    input: { messages, max_tokens: /^\d+$/.test(maxTokens) ? Number(maxTokens) : maxTokens || undefined },
    expected: evaluators.length && !getValue("value") ? undefined : { strategy: getValue("strategy"), value: getValue("value") },
  };
}

function findControl(fieldPath) {
  const [, exampleIndex, messageIndex] = fieldPath.match(/^cases\.(\d+)(?:\.input\.messages\.(\d+))?/) ?? [];
  const name = fieldPath.match(/(\w+?)(?:\.\d+)?$/)?.[1].replace("expected", "value");
  if (exampleIndex === undefined) return getControl(form.querySelector("#suite-fields"), name);
  const example = examples.children[exampleIndex];
  if (fieldPath === `cases.${exampleIndex}`) return getControl(example, "value");
  return getControl(messageIndex === undefined ? example : getMessages(example)[messageIndex], name);
}

// Number the examples, and disable the buttons that would remove the only example or message.
function refreshExamples() {
  [...examples.children].forEach((example, index) => {
    example.querySelector("legend").textContent = `Example ${index + 1}`;
    example.querySelector("[data-action=removeExample]").disabled = examples.children.length === 1;
    const removeButtons = example.querySelectorAll("[data-action=removeMessage]");
    for (const button of removeButtons) button.disabled = removeButtons.length === 1;
  });
}

// The handlers of the `data-action` buttons. Each returns the control that receives the focus.
const ACTIONS = {
  addExample: () => getControl(addExample(BLANK_EXAMPLE), "name"),
  duplicateExample: (example) => getControl(addExample({ ...readExample(example), id: undefined }), "name"),
  addMessage: (example) => getControl(addMessage(example, BLANK_MESSAGE), "content"),
  removeExample(example) {
    const sibling = example.nextElementSibling ?? example.previousElementSibling;
    example.remove();
    return getControl(sibling, "name");
  },
  removeMessage(example, button) {
    button.closest(".message").remove();
    return getControl(example, "content");
  },
};

let hasUnsavedChanges = false;
addEventListener("beforeunload", (event) => hasUnsavedChanges && event.preventDefault());
form.addEventListener("input", () => (hasUnsavedChanges = true));
form.addEventListener("click", ({ target }) => {
  if (!target.dataset.action) return;
  ACTIONS[target.dataset.action](target.closest(".example"), target).focus();
  hasUnsavedChanges = true;
  refreshExamples();
});

async function saveSuite() {
  const suiteFields = form.querySelector("#suite-fields");
  const body = {
    name: getControl(suiteFields, "name").value,
    description: getControl(suiteFields, "description").value,
    cases: [...examples.children].map(readExample),
  };
  const { suite } = suiteId
    ? await callApi("PUT", `/api/evals/suites/${encodeURIComponent(suiteId)}`, body)
    : await callApi("POST", "/api/evals/suites", body);
  hasUnsavedChanges = false;
  location.assign(`/suites/show?${new URLSearchParams({ id: suite.id })}`);
}

registerSubmitHandler(form, saveSuite, findControl);
for (const example of JSON.parse(form.dataset.cases)) addExample(example);
if (draftCase || !suiteId) {
  const newExample = addExample(draftCase ?? BLANK_EXAMPLE);
  if (draftCase && suiteId) getControl(newExample, "name").focus();
}
refreshExamples();
