// The content of an expanded row: the example, then a card for each column's result.

function createRowDetails(row) {
  const reference = getReferenceText(row.example);
  const cards = columns.map((column, index) => createResultCard(column, row.results[index], row.example));
  return [
    createElement("div", "columns",
      getInputEntries(row.example).map(([name, text]) => createField(`Input: ${name}`, text)),
      reference !== null && createField("Reference", reference)),
    createDiffSelector(row, cards.map((card) => card.querySelector("pre"))),
    createElement("div", "columns", cards),
  ];
}

// Each output is compared with its baseline's, or with the first column's if it has no baseline.
// A regression is preselected. Returns null if no two outputs can be compared.
function createDiffSelector({ results, changes }, outputBlocks) {
  const hasOutput = (index) => typeof results[index]?.output === "string";
  const getOutputText = (index) => markTruncation(results[index].output);
  const indexPairs = columns
    .map((column, index) => [Math.max(column.baselineIndex, 0), index])
    .filter(([baselineIndex, index]) =>
      baselineIndex !== index && !columns[index].isExternal && hasOutput(baselineIndex) && hasOutput(index));
  if (!indexPairs.length) return null;
  const labels = indexPairs.map((pair) => pair.map((index) => columns[index].name).join(" → "));
  const select = createElement("select", "", [...labels, "Off"].map((label) => new Option(label)));
  select.selectedIndex = Math.max(indexPairs.findIndex(([, index]) => changes[index] === "regressed"), 0);
  const renderDiff = () => {
    for (const index of indexPairs.flat()) outputBlocks[index].textContent = getOutputText(index);
    const pair = indexPairs[select.selectedIndex];
    if (!pair) return;
    diffWords(...pair.map(getOutputText))
      .forEach((nodes, side) => outputBlocks[pair[side]].replaceChildren(...nodes));
  };
  select.addEventListener("change", renderDiff);
  renderDiff();
  return createElement("label", "", "Highlight differences: ", select);
}

function createResultCard(column, result, example) {
  const heading = createElement("h3", "title-row",
    createElement("span", "", column.name),
    createBadge(result?.outcome ?? "none"));
  if (!result) return createElement("article", "card", heading);
  const outputLabel = result.status === "ok" ? "Output" : `Output (${result.status})`;
  return createElement("article", "card",
    heading,
    result.status === "error" ? createField("Error", result.error) : createField(outputLabel, result.output),
    createElement("ul", "scores", result.scores.map(createScoreItem)),
    createCollapsible("Messages sent", parseJsonList(result.messages).map(createMessageField)),
    createCollapsible("Reasoning", result.reasoning ? [createTextBlock(result.reasoning)] : []),
    createCollapsible("Tool calls", parseJsonList(result.tool_calls).map(toText).map(createTextBlock)),
    createCollapsible("Contexts", parseJsonList(result.contexts).map(toText).map(createTextBlock)),
    result.status !== "error" && createElement("p", "usage", formatUsage(result)),
    ["failed", "error", "eval_error"].includes(result.outcome) && createAddToSuiteLink(column, example));
}

// Returns null unless the dashboard serves the report.
function createAddToSuiteLink(column, example) {
  const { addToSuiteUrl } = table.dataset;
  if (!addToSuiteUrl) return null;
  const link = createElement("a", "", "Add to a suite");
  link.href = `${addToSuiteUrl}?${new URLSearchParams({ experiment: column.id, example: example.id })}`;
  return createElement("p", "", link);
}

function createScoreItem({ name, score, passed, reason, error, extracted }) {
  const outcome = passed === null ? "no_verdict" : passed ? "passed" : "failed";
  return createElement("li", "",
    createElement("p", "title-row",
      createElement("strong", "", name),
      score !== null && createElement("span", "", formatNumber(score, 6)),
      createBadge(error === null ? outcome : "eval_error")),
    extracted !== null && createElement("p", "extracted", "Extracted: ", createElement("code", "", extracted)),
    createElement("p", "reason", error ?? reason));
}

function createMessageField(message) {
  const { role, content, ...otherFields } = message ?? {};
  const isPlain = typeof role === "string" && content !== undefined && !Object.keys(otherFields).length;
  return isPlain ? createField(role, toText(content)) : createTextBlock(toText(message));
}

function formatUsage({ model, ms: latencyMs, cost: costUsd, tokens: [inputTokens, outputTokens], trace_id: traceId }) {
  return [
    model,
    latencyMs !== null && `${formatNumber(latencyMs, 3)} ms`,
    inputTokens !== null && `${formatNumber(inputTokens)} tokens in`,
    outputTokens !== null && `${formatNumber(outputTokens)} tokens out`,
    costUsd === null ? "cost unknown" : `$${formatNumber(costUsd, 3)}`,
    traceId && `trace ${traceId}`,
  ].filter(Boolean).join(" · ");
}

// Always returns an array: empty for null, and of one string for truncated JSON.
function parseJsonList(json) {
  return [parseJson(json) ?? []].flat();
}

function createField(label, text) {
  return createElement("div", "field", createElement("h4", "", label), createTextBlock(text));
}

function createTextBlock(text) {
  return createElement("pre", "", markTruncation(text));
}

function createCollapsible(label, children) {
  return children.length > 0 && createElement("details", "", createElement("summary", "", label), children);
}

