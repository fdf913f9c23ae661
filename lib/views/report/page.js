// The theme follows the system's until the button is used.
{
  const root = document.documentElement, button = document.createElement("button");
  button.textContent = "Light / dark";
  button.addEventListener("click", () => {
    root.className = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
  });
  document.querySelector("nav").append(button);
}

// A column that this trace has nothing for only takes room.
for (const table of document.querySelectorAll(".tt-table table")) {
  const [head, ...rows] = table.rows;
  for (let column = 0; column < head.cells.length; column++)
    if (rows.every(row => !row.cells[column].firstChild))
      for (const row of table.rows) row.cells[column].hidden = true;
}

// A slider over each allocator's maps. A map is a digit for each cell, which picks its colour.
document.querySelectorAll(".maps").forEach((box, panel) => {
  const WIDTH = 128, HEIGHT = 16, svg = "http://www.w3.org/2000/svg";
  const maps = [...box.querySelectorAll("data")];
  const columns = box.parentNode.querySelectorAll(".panel")[panel].querySelectorAll(".hover");
  const slider = document.createElement("input"), label = document.createElement("output");
  const picture = document.createElementNS(svg, "svg"), note = document.createElement("p");
  const paths = box.dataset.colours.split(" ").map(colour => {
    const path = picture.appendChild(document.createElementNS(svg, "path"));
    path.setAttribute("fill", colour);
    return path;
  });
  const show = () => {
    const map = maps[slider.value], shapes = paths.map(() => "");
    for (let y = 0; y < HEIGHT; y++)
      for (const run of map.value.substr(y * WIDTH, WIDTH).matchAll(/(.)\1*/g))
        shapes[run[1]] += `M${run.index} ${y * 1.5}h${run[0].length}v1.3H${run.index}z`;
    paths.forEach((path, i) => path.setAttribute("d", shapes[i]));
    columns.forEach((column, i) => column.classList.toggle("current", maps.length > 1 && i === slider.valueAsNumber));
    label.value = `${box.dataset.name} ${map.title}`;
  };
  picture.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT * 1.5}`);
  Object.assign(slider, {type: "range", max: maps.length - 1, value: maps.length - 1, ariaLabel: "Iteration"});
  Object.assign(note, {className: "note", textContent: `Addresses run like text, ${box.dataset.row} to a row.`});
  slider.addEventListener("input", show);
  columns.forEach((column, i) => column.addEventListener("click", () => { slider.value = i; show(); }));
  box.append(...maps.length > 1 ? [slider] : [], label, picture, note);
  show();
});
