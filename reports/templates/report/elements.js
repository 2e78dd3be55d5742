// DOM and text helpers. A string only ever becomes a text node, so markup in it is never interpreted.

const MAX_TEXT_LENGTH = 20_000;
const BADGE_LABELS = {
  passed: "✓ Passed",
  failed: "✕ Failed",
  error: "! Error",
  eval_error: "! Evaluator error",
  no_verdict: "○ No verdict",
  pending: "… Pending",
  regressed: "▼ Regressed",
  improved: "▲ Improved",
  none: "No result",
};

// Arrays in `children` are flattened, and falsy children are skipped.
function createElement(tagName, className, ...children) {
  const element = document.createElement(tagName);
  if (className) element.className = className;
  element.append(...children.flat().filter(Boolean));
  return element;
}

function createBadge(status) {
  return createElement("span", `badge ${status}`, BADGE_LABELS[status]);
}

// Parses `json` without rounding its numbers. Truncated JSON does not parse, and is returned as a string.
function parseJson(json) {
  const preserveNumber = (_, value, context) =>
    typeof value === "number" && context ? JSON.rawJSON(context.source) : value;
  try {
    return JSON.parse(json, preserveNumber);
  } catch {
    return json;
  }
}

// matrix.sql truncates text to MAX_TEXT_LENGTH + 1 characters. This replaces the extra one with a notice.
function markTruncation(text) {
  const characters = [...(text ?? "")];
  if (characters.length !== MAX_TEXT_LENGTH + 1) return text;
  return `${characters.slice(0, -1).join("")} [truncated: \`evalpond sql\` has the rest]`;
}

function toText(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

function formatNumber(number, maximumSignificantDigits) {
  return number.toLocaleString("en", { maximumSignificantDigits });
}

// Returns the inputs of `example` as [name, text] pairs.
function getInputEntries(example) {
  const inputs = parseJson(example.inputs);
  if (typeof inputs === "string") return [["inputs", inputs]];
  return Object.entries(inputs).map(([name, value]) => [name, toText(value)]);
}

function getReferenceText(example) {
  const reference = parseJson(example.reference);
  return reference === null ? null : toText(reference);
}

