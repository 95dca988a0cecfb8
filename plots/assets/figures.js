// Figures. Each value in one names its cell under the pointer, and leads to that cell's items.

// Each is kept, so that a view that is drawn anew does not flicker.
const images = new WeakMap();

function spot([id, box, [mean, low, high]], tip) {
  const cell = data.cells[id];
  if (!cell) return null;
  const text = `${printedName(cell)}: ${percent(mean)}${low < high ? ` (${percent(low)} to ${percent(high)})` : ""}`;
  const [left, top, width, height] = box;
  const onpointerenter = () => {
    Object.assign(tip, { textContent: text, hidden: false });
    Object.assign(tip.style, { bottom: `${100 * (1 - top)}%`, left: `${100 * (left + width / 2)}%`, translate: `${-100 * (left + width / 2)}% -4px` });
  };
  // The tables have the same links for the keyboard.
  const area = el("a", { href: address(itemsOf(cell)), className: isShown(cell) ? "spot" : "spot filtered", ariaLabel: text, tabIndex: -1, onpointerenter, onpointerleave: () => (tip.hidden = true) });
  Object.assign(area.style, { left: `${100 * left}%`, top: `${100 * top}%`, width: `${100 * width}%`, height: `${100 * height}%` });
  return area;
}

function figure(shown) {
  const { url, dataset, subject, stem, spots } = shown;
  if (!images.has(shown)) images.set(shown, el("img", { src: url, alt: `${dataset}: ${subject}` }));
  const tip = el("span", { className: "tip", role: "tooltip", hidden: true });
  const pdf = !isLive && el("a", { href: `plots/${encodeURIComponent(stem)}.pdf`, target: "_blank" }, "PDF");
  return el("figure", {},
    el("div", { className: "picture" }, images.get(shown), spots.map((it) => spot(it, tip)), tip),
    el("figcaption", { className: "tools" }, stem,
      button("SVG", () => save(`${stem}.svg`, url)), button("PNG", () => savePng(`${stem}.png`, images.get(shown))), pdf));
}

function figures(dataset) {
  const shown = data.figures.filter((figure) => figure.dataset === dataset.name);
  return shown.length > 0 && section("figures", "Figures", el("div", { className: "gallery" }, shown.map(figure)));
}

