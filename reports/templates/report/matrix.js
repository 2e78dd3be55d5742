// The results table, with its controls and pagination. The embedded rows are sorted worst first.

const PAGE_SIZE = 50;
const EXCERPT_LENGTH = 240;

const getById = (id) => document.getElementById(id);
const table = getById("matrix");
const form = getById("filters");
const previousButton = getById("previous");
const nextButton = getById("next");
const headerData = [...table.tHead.rows[0].cells].slice(1).map((header) => header.dataset);
const columns = headerData.map(({ id, name, baselineId, external }) => ({
  id,
  name,
  // True for a baseline from another run.
  isExternal: external !== undefined,
  baselineIndex: headerData.findIndex((header) => header.id === baselineId),
}));
const rows = JSON.parse(getById("rows").textContent).map(toRow);
let currentPage = 1;

// `results` and `changes` are sparse arrays, indexed by column.
function toRow([example, ...unorderedResults]) {
  const [results, changes] = [[], []];
  for (const result of unorderedResults) results[result.target] = result;
  for (const { target, regressed } of example.changes ?? []) changes[target] = regressed ? "regressed" : "improved";
  return { example, results, changes };
}

function updateFromUrl() {
  const view = readViewFromUrl();
  const tags = listTagOptions(rows, view.tag);
  form.tag.replaceChildren(form.tag.options[0], ...tags.map((tag) => new Option(tag, tag)));
  form.tag.hidden = tags.length === 0;
  for (const name of ["show", "tag", "q"]) form[name].value = view[name];
  renderView(view);
  if (!location.hash.includes("=")) return;
  form.querySelector(":checked").focus({ preventScroll: true });
  getById("results").scrollIntoView();
}

function updateFromForm(page) {
  const view = { ...Object.fromEntries(new FormData(form)), page };
  writeViewToUrl(view);
  renderView(view);
}

function renderView(view) {
  const searchMatches = searchRows(rows, view);
  for (const radio of form.show) {
    const filter = FILTERS[radio.value];
    radio.nextElementSibling.textContent = formatNumber(searchMatches.filter(filter).length);
    radio.parentElement.hidden = !radio.checked && !rows.some(filter);
  }
  const matches = searchMatches.filter(FILTERS[view.show]);
  const pageCount = Math.ceil(matches.length / PAGE_SIZE);
  currentPage = Math.max(1, Math.min(parseInt(view.page) || 1, pageCount));
  const start = (currentPage - 1) * PAGE_SIZE;
  const rowElements = matches.slice(start, start + PAGE_SIZE).map(createTableRow);
  const end = start + rowElements.length;
  table.tBodies[0].replaceChildren(...rowElements);
  getById("page-status").textContent = rowElements.length
    ? `Rows ${formatNumber(start + 1)} to ${formatNumber(end)} of ${formatNumber(matches.length)}`
    : "No results match.";
  previousButton.disabled = currentPage === 1;
  nextButton.disabled = currentPage >= pageCount;
  previousButton.hidden = nextButton.hidden = pageCount < 2;
}

function changePage(offset) {
  updateFromForm(currentPage + offset);
  table.querySelector("button").focus({ preventScroll: true });
  getById("results").scrollIntoView();
}

function createTableRow(row) {
  const { example } = row;
  const repeatText = Number(table.dataset.repeats) > 1 ? ` (repeat ${example.repeat})` : "";
  const toggleButton = createElement("button", "row-toggle", (example.name ?? example.id) + repeatText);
  toggleButton.setAttribute("aria-expanded", false);
  const header = createElement("th", "",
    toggleButton,
    (example.tags ?? []).map((tag) => createElement("span", "tag", tag)),
    createExcerpt(getInputEntries(example).map(([, text]) => text).join(" · ")));
  header.scope = "row";
  const rowElement = createElement("tr", "row", header, columns.map((_, index) => createResultCell(row, index)));
  rowElement.addEventListener("click", () => toggleRowDetails(rowElement, toggleButton, row));
  return rowElement;
}

function createResultCell({ results, changes }, columnIndex) {
  const result = results[columnIndex];
  const cell = createElement("td", "",
    createBadge(result?.outcome ?? "none"),
    changes[columnIndex] && createBadge(changes[columnIndex]),
    createExcerpt(result?.error ?? result?.output));
  cell.dataset.columnName = columns[columnIndex].name;
  return cell;
}

function createExcerpt(text) {
  return createElement("p", "excerpt", text?.slice(0, EXCERPT_LENGTH));
}

function toggleRowDetails(rowElement, toggleButton, row) {
  const wasExpanded = toggleButton.getAttribute("aria-expanded") === "true";
  toggleButton.setAttribute("aria-expanded", !wasExpanded);
  if (wasExpanded) return rowElement.nextElementSibling.remove();
  const cell = createElement("td", "", createRowDetails(row));
  cell.colSpan = columns.length + 1;
  rowElement.after(createElement("tr", "row-details", cell));
}

// "/" focuses the search, and the arrow keys move the focus between rows.
function handleKeyDown(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#search, select")) return;
  const offset = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const toggleButtons = [...table.querySelectorAll(".row-toggle")];
  const focusedIndex = toggleButtons.indexOf(event.target);
  const adjacentButton = focusedIndex >= 0 && toggleButtons[focusedIndex + offset];
  const focusTarget = event.key === "/" ? form.q : adjacentButton;
  if (!focusTarget) return;
  event.preventDefault();
  focusTarget.focus();
}

table.style.setProperty("--column-count", columns.length);
form.addEventListener("input", () => updateFromForm(1));
form.addEventListener("submit", (event) => event.preventDefault());
previousButton.addEventListener("click", () => changePage(-1));
nextButton.addEventListener("click", () => changePage(1));
addEventListener("keydown", handleKeyDown);
// A link to the current fragment fires no hashchange event, but must still scroll to the table.
addEventListener("click", ({ target }) => target.hash && target.href === location.href && updateFromUrl());
addEventListener("hashchange", () => getById(location.hash.slice(1)) || updateFromUrl());
updateFromUrl();
