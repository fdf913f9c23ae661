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

// A click on a frame of the flame graph widens it, and one on a frame above that goes back out.
for (const picture of document.querySelectorAll("[aria-label='Flame graph'] svg")) {
  const frames = [...picture.querySelectorAll(".stack")].map(rect => {
    const [x, y, width] = ["x", "y", "width"].map(name => Number(rect.getAttribute(name)));
    const label = rect.nextElementSibling?.matches(".label") ? rect.nextElementSibling : null;
    return {rect, x, y, width, label, name: rect.textContent.replace(/: [^:]*$/, "")};
  });
  const left = Math.min(...frames.map(f => f.x)), whole = Math.max(...frames.map(f => f.x + f.width)) - left;
  const top = Math.min(...frames.map(f => f.y)), wide = document.createElementNS(picture.namespaceURI, "g");
  const zoom = chosen => {
    const isWhole = chosen.y === top, from = isWhole ? left : chosen.x, scale = isWhole ? 1 : whole / chosen.width;
    wide.replaceChildren();
    picture.querySelector(".axes").style.visibility = isWhole ? "" : "hidden";
    for (const frame of frames) {
      const start = Math.max((frame.x - from) * scale, 0), end = Math.min((frame.x + frame.width - from) * scale, whole);
      const room = Math.floor((end - start - 4) / 6.7);
      frame.rect.setAttribute("x", left + start);
      frame.rect.setAttribute("width", Math.max(end - start, 0));
      frame.label?.setAttribute("visibility", isWhole ? "visible" : "hidden");
      if (isWhole || room < 5) continue;
      const text = wide.appendChild(document.createElementNS(picture.namespaceURI, "text"));
      for (const [name, value] of Object.entries({class: "label", x: left + start + 3, y: frame.y + 12.5}))
        text.setAttribute(name, value);
      text.textContent = frame.name.length > room ? `\u2026${frame.name.slice(1 - room)}` : frame.name;
    }
  };
  picture.appendChild(wide).setAttribute("class", "widened");
  frames.forEach(frame => frame.rect.addEventListener("click", () => zoom(frame)));
  picture.after(Object.assign(document.createElement("p"),
    {className: "note", textContent: "Click a frame to widen it, and the top one to go back."}));
}
