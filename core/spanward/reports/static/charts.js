// Draws each group of charts, from figures in the page or from a URL that it polls.
const ON_PAPER = { width: 680, height: 280, autosize: false };
const chosen = new Map();  // By chart and series, whether the reader has asked to see it.

function draw(id, figure) {
  const chart = document.getElementById(id);
  const config = { responsive: true, displaylogo: false, displayModeBar: false };
  if (matchMedia("(pointer: coarse)").matches) figure.layout.dragmode = false;  // a finger scrolls the page
  beside(chart, "quiet chart-note").textContent = figure.note ?? "";
  drawLegend(chart, figure);
  return Plotly.react(chart, figure.data, { ...figure.layout, showlegend: false }, config);
}

// The element of that class before the chart, which is made if need be.
function beside(chart, className) {
  const id = `${chart.id}-${className.split(" ").pop()}`;
  if (!document.getElementById(id)) chart.before(Object.assign(document.createElement("p"), { id, className }));
  return document.getElementById(id);
}

// Plotly's own legend cannot be reached by keyboard, so each series gets a checkbox.
function drawLegend(chart, figure) {
  const names = [...new Set(figure.data.map((trace) => trace.name).filter(Boolean))];
  const isWanted = figure.layout.showlegend ?? names.length > 1;
  const focused = document.activeElement?.id;
  const labels = (isWanted ? names : []).map((name, number) => {
    const traces = figure.data.filter((trace) => trace.name === name);
    const { marker, line, fillcolor } = traces[0];
    const colour = fillcolor ?? marker?.color ?? line?.color ?? figure.layout.colorway[number % figure.layout.colorway.length];
    const checked = chosen.get(`${chart.id} ${name}`) ?? traces[0].visible !== false;
    for (const trace of traces) Object.assign(trace, { visible: checked, marker: { ...trace.marker, color: colour } });
    const box = Object.assign(document.createElement("input"), { type: "checkbox", id: `${chart.id}-series${number}`, checked });
    box.addEventListener("change", () => {
      chosen.set(`${chart.id} ${name}`, box.checked);
      draw(chart.id, structuredClone(figure));
    });
    const label = document.createElement("label");
    const swatch = Object.assign(document.createElement("span"), { className: "swatch" });
    swatch.style.borderColor = colour;
    label.append(box, swatch, name);
    return label;
  });
  beside(chart, "chart-legend").replaceChildren(...labels);
  if (focused?.startsWith(`${chart.id}-series`)) document.getElementById(focused)?.focus({ preventScroll: true });
}

// Paper has its own width, whatever the window's.
for (const [event, size] of [["beforeprint", ON_PAPER], ["afterprint", { width: null, height: null, autosize: true }]]) {
  addEventListener(event, () => {
    for (const chart of document.querySelectorAll(".js-plotly-plot")) {
      const own = chart.matches(".chart") ? size : { width: size.width };  // Any other has a height of its own.
      if (chart.offsetParent) Plotly.relayout(chart, { ...own });
    }
  });
}

function drawGroup(group, figures) {
  const charts = [...group.querySelectorAll(".chart")];
  for (const chart of charts) chart.parentElement.hidden = !figures[chart.id];
  for (const chart of charts) if (figures[chart.id]) draw(chart.id, figures[chart.id]);
  group.querySelector("[data-if-empty]")?.toggleAttribute("hidden", charts.some((chart) => figures[chart.id]));
}

async function follow(group, drawn) {
  try {
    const response = await fetch(group.dataset.charts, { signal: AbortSignal.timeout(15000) });
    if (!response.ok) throw new Error(response.statusText);
    const text = await response.text();
    if (text !== drawn) drawGroup(group, JSON.parse((drawn = text)));
    group.classList.remove("outdated");
  } catch {
    group.classList.add("outdated");
  }
  setTimeout(follow, 1000 * group.dataset.everyS, group, drawn);
}

for (const group of document.querySelectorAll("[data-figures]")) drawGroup(group, JSON.parse(group.dataset.figures));
for (const group of document.querySelectorAll("[data-charts]")) follow(group);
