// Sends forms to the JSON API. The value of the button that was pressed ends the path.
// An action happens once: a form takes no second press while it works, and a retry bears the first try's key.

const PATIENCE_MS = 40000;
const SETTLE_MS = 500;  // The second click of a double click comes within this time.
const keys = new Map();  // By request, the key of a try whose outcome is not known.

// Empty fields are left out, unless the form is data-whole. Checkboxes make a list.
function fieldsOf(form) {
  const fields = {};
  for (const field of form.elements) {
    if (!field.name) continue;
    if (field.type === "checkbox") fields[field.name] = [...(fields[field.name] ?? []), ...(field.checked ? [field.value] : [])];
    else if (field.value || "whole" in form.dataset) fields[field.name] = field.value || null;
  }
  return fields;
}

function say(form, role, text) {
  form.querySelector(".said")?.remove();
  const className = role === "alert" ? "said problem" : "said quiet";
  const line = Object.assign(document.createElement("p"), { className, textContent: text });
  line.setAttribute(role === "alert" ? "role" : "aria-live", role);
  if (text) form.append(line);
}

// Returns what went wrong, if anything did.
async function send(url, method, body) {
  const request = `${method} ${url} ${body}`;
  if (!keys.has(request)) keys.set(request, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const headers = { "Content-Type": "application/json", "Idempotency-Key": keys.get(request) };
  try {
    const response = await fetch(url, { method, headers, body, signal: AbortSignal.timeout(PATIENCE_MS) });
    const problem = response.ok ? null : (await response.json()).detail;
    keys.delete(request);
    if (response.status !== 401 || url === "/api/session") return problem;
    document.getElementById("expired").hidden = false;
    return "your login has ended, so this was not done";
  } catch {
    return "the cloud does not answer, so this may not have been done. It is safe to press again";
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const { post, delete: remove, done } = form.dataset;
  if (!post && !remove) return;
  event.preventDefault();
  const question = event.submitter?.dataset.confirm;
  if (form.ariaBusy === "true" || (question && !confirm(question))) return;
  const url = [post ?? remove, event.submitter?.value].filter(Boolean).join("/");
  const used = [...(event.submitter?.closest(".pair")?.querySelectorAll("input, select") ?? [])];
  form.ariaBusy = "true";
  say(form, "polite", "Working…");
  const problem = await send(url, post ? "POST" : "DELETE", post && JSON.stringify(fieldsOf(form)));
  if (problem) {
    say(form, "alert", `${problem[0].toUpperCase()}${problem.slice(1).replace(/\.$/, "")}.`);
    form.ariaBusy = "false";
  } else if (url === "/api/session" || "reloads" in form.dataset) {
    location.reload();
  } else {
    // What was typed for another of the form's buttons stays.
    for (const field of form.querySelectorAll("input, select, textarea")) {
      if (!field.closest(".pair") || used.includes(field)) field.value = "";
    }
    say(form, "polite", done);
    setTimeout(() => (form.ariaBusy = "false"), SETTLE_MS);
    globalThis.refresh?.();
  }
});

// Enter in a field would press the form's first button, which may not be the one beside it.
document.addEventListener("keydown", (event) => {
  const button = event.key === "Enter" && event.target.matches(".pair input") && event.target.closest(".pair").querySelector("button");
  if (button) {
    event.preventDefault();
    button.click();
  }
});

document.querySelector("[data-print]")?.addEventListener("click", () => print());
