// Keeps the page's data-live parts current, and says so plainly when it cannot.
const REFRESH_MS = 1000 * (document.querySelector("[data-live][data-every-s]")?.dataset.everyS ?? 1);
const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));

function show(page) {
  const focused = document.activeElement?.id;
  for (const part of page.querySelectorAll("[data-live]")) {
    const old = document.getElementById(part.id);
    if (!old || served.get(part.id) === part.outerHTML) continue;
    served.set(part.id, part.outerHTML);
    const scrolled = [...old.querySelectorAll(".scrolls")].map((box) => [box.scrollLeft, box.scrollTop]);
    old.replaceWith(part);
    part.querySelectorAll(".scrolls").forEach((box, n) => box.scrollTo(...(scrolled[n] ?? [0, 0])));
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  document.title = page.title;
}

async function refresh() {
  let stale = false;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(5000) });
    const hasTyped = [...document.querySelectorAll("main :is(input:not([type=checkbox]), textarea, select)")].some((field) => field.value);
    if (response.status === 401 && !hasTyped) return location.reload();
    document.getElementById("expired").hidden = response.status !== 401;
    if (response.status === 401) return;
    if (!response.ok) throw new Error(response.statusText);
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
    document.getElementById("freshness").textContent = `Updated ${new Date().toISOString().slice(11, 19)} UTC`;
  } catch {
    stale = true;
  }
  document.getElementById("stale").hidden = !stale;
  document.querySelector("main").classList.toggle("outdated", stale);
}

async function keepRefreshing() {
  await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

keepRefreshing();
