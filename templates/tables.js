// Lets readers sort and filter the longer tables. The page is complete without it.
const MIN_FILTERABLE_ROWS = 8;
const filterLabel = document.currentScript.dataset.filter;
const collator = new Intl.Collator(document.documentElement.lang, { numeric: true });
const normalizeText = (text) => text.normalize("NFKC").toLowerCase();

function getSortKey(cell) {
  if ("sort" in cell.dataset) return Number(cell.dataset.sort);
  return cell.classList.contains("number") || !cell.textContent ? null : cell.textContent;
}

// A cell with no value comes last in either direction.
function compareKeys(a, b, direction) {
  if (a === null || b === null) return (a === null) - (b === null);
  return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
}

for (const table of document.querySelectorAll("table.sortable")) {
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];

  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const direction = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = direction > 0 ? "ascending" : "descending";
      body.append(...[...rows].sort((a, b) => compareKeys(getSortKey(a.cells[column]), getSortKey(b.cells[column]), direction)));
    });
  });

  if (rows.length >= MIN_FILTERABLE_ROWS) {
    const filter = Object.assign(document.createElement("input"), { type: "search", placeholder: filterLabel });
    filter.ariaLabel = filterLabel;
    filter.addEventListener("input", () => {
      const query = normalizeText(filter.value).trim();
      for (const row of rows) row.hidden = ![...row.cells].some((cell) => normalizeText(cell.textContent).includes(query));
    });
    table.parentElement.before(filter);
  }
}

// A grid whose columns are windows starts scrolled to the latest one.
for (const container of document.querySelectorAll("#trends .scroll")) {
  const lastHeading = container.querySelector("th:last-child").textContent;
  if (/^\d{4}/.test(lastHeading)) container.scrollLeft = container.scrollWidth;
}
