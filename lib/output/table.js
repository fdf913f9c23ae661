"use strict";
// Sorting and filtering. The tables are whole without it.
for (const box of document.querySelectorAll(".tt-table")) {
  const body = box.querySelector("tbody"), rows = [...body.rows], heads = [...box.querySelectorAll("th")];
  const collator = new Intl.Collator("en", {numeric: true});

  // A rounded cell has its exact value as its title. Integers may be too long for a double.
  const keyOf = (cell, isText) => {
    const text = cell.title || cell.textContent;
    if (text === "" || isText) return text || null;
    if (/^-?\d+$/.test(text)) return BigInt(text);
    const number = Number(text.replace("inf", "Infinity"));
    return text === "nan" ? null : Number.isNaN(number) ? text : number;
  };

  // Each click moves on: the likelier order, the other one, and the table's own. Missing values come last.
  const sortBy = (head, column) => {
    const isText = head.classList.contains("text");
    const orders = isText ? ["ascending", "descending"] : ["descending", "ascending"];
    const order = orders[orders.indexOf(head.getAttribute("aria-sort")) + 1], sign = order === "ascending" ? 1 : -1;
    const keyed = rows.map(row => ({row, key: keyOf(row.cells[column], isText)}));
    heads.forEach(other => other.removeAttribute("aria-sort"));
    if (order) {
      head.setAttribute("aria-sort", order);
      keyed.sort(({key: a}, {key: b}) => a === null || b === null ? (a === null) - (b === null)
        : sign * (isText ? collator.compare(a, b) : (a > b) - (a < b)));
    }
    body.replaceChildren();
    keyed.forEach(({row}) => body.append(row));
  };

  if (rows.length > 1) heads.forEach((head, column) => {
    const button = document.createElement("button");
    button.append(...head.childNodes);
    button.addEventListener("click", () => sortBy(head, column));
    head.append(button);
  });

  if (rows.length > 10) {
    const line = document.createElement("p"), input = document.createElement("input");
    const count = document.createElement("output");
    let texts;
    line.className = "filter";
    Object.assign(input, {type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows"});
    input.addEventListener("input", () => {
      const words = input.value.toLowerCase().split(/\s+/);
      texts ??= rows.map(row => [...row.cells].map(cell => cell.textContent).join(" ").toLowerCase());
      rows.forEach((row, i) => { row.hidden = !words.every(word => texts[i].includes(word)); });
      count.value = input.value && `${rows.filter(row => !row.hidden).length} of ${rows.length} rows`;
    });
    line.append(input, count);
    box.before(line);
  }
}
