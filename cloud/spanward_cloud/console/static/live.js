// Keeps the page current, and says so plainly when it cannot.
const REFRESH_MS = 2000;
const shown = {};

function changed(key, content) {
  const text = JSON.stringify(content ?? null);
  if (shown[key] === text) return false;
  shown[key] = text;
  return true;
}

function show({ parts, figures }) {
  const focused = document.activeElement?.id;
  for (const [id, html] of Object.entries(parts)) {
    if (changed(id, html)) document.getElementById(id).innerHTML = html;
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  for (const chart of document.querySelectorAll(".chart")) {
    const figure = figures[chart.id];
    chart.parentElement.hidden = !figure;
    if (changed(chart.id, figure) && figure) draw(chart.id, figure);
  }
}

async function refresh() {
  let stale = false;
  try {
    const response = await fetch(`live${location.search}`, { signal: AbortSignal.timeout(5000) });
    if (!response.ok) throw new Error(response.statusText);
    show(await response.json());
    document.getElementById("freshness").textContent = `Updated ${new Date().toISOString().slice(11, 19)} UTC`;
  } catch {
    stale = true;
  }
  document.getElementById("stale").hidden = !stale;
  document.body.classList.toggle("stale", stale);
  setTimeout(refresh, REFRESH_MS);
}

refresh();
