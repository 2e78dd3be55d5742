// Filtering and searching of rows. The view state is stored in the URL's fragment, so that it can be shared.

const FILTERS = {
  all: () => true,
  regressed: (row) => row.changes.includes("regressed"),
  improved: (row) => row.changes.includes("improved"),
  failed: (row) => getRunResults(row).some((result) => result.outcome === "failed"),
  errors: (row) => getRunResults(row).some((result) => ["error", "eval_error"].includes(result.outcome)),
  disagreeing: (row) =>
    ["passed", "failed"].every((outcome) => row.results.some((result) => result.outcome === outcome)),
};
// The keys are both the fragment's parameters and the names of the form's controls.
const DEFAULT_VIEW = { show: "all", tag: "", q: "", page: "1" };
const MAX_TAG_OPTIONS = 500;

// Returns the results of `row`, without those of a baseline from another run.
function getRunResults(row) {
  return row.results.filter((_, index) => !columns[index].isExternal);
}

function readViewFromUrl() {
  const params = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(DEFAULT_VIEW).map(([key, defaultValue]) => [key, params.get(key) ?? defaultValue]);
  const view = Object.fromEntries(entries);
  return Object.hasOwn(FILTERS, view.show) ? view : { ...view, show: DEFAULT_VIEW.show };
}

function writeViewToUrl(view) {
  const changedEntries = Object.entries(view).filter(([key, value]) => String(value) !== DEFAULT_VIEW[key]);
  const params = new URLSearchParams(changedEntries.length ? changedEntries : { show: "all" });
  history.replaceState(null, "", `#${params}`);
}

function searchRows(rows, view) {
  const query = view.q.trim().toLowerCase();
  return rows
    .filter((row) => !view.tag || row.example.tags?.includes(view.tag))
    .filter((row) => !query || (row.searchText ??= buildSearchText(row)).includes(query));
}

function buildSearchText({ example, results }) {
  const resultTexts = results.flatMap(({ output, error, scores }) => [
    output, error, ...scores.flatMap((score) => [score.reason, score.error]),
  ]);
  const inputTexts = getInputEntries(example).map(([, text]) => text);
  return [example.id, example.name, example.tags, inputTexts, getReferenceText(example), resultTexts]
    .flat().join("\n").toLowerCase();
}

function listTagOptions(rows, selectedTag) {
  const tags = [...new Set(rows.flatMap((row) => row.example.tags ?? []))].slice(0, MAX_TAG_OPTIONS);
  return [...new Set([...tags, selectedTag])].filter(Boolean).sort();
}

