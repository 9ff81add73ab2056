// Sends forms to the JSON API. The value of the button that was pressed ends the path.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  const { post, delete: remove } = form.dataset;
  if (!post && !remove) return;
  event.preventDefault();
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  const request = post
    ? { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) }
    : { method: "DELETE" };
  const url = [post ?? remove, event.submitter?.value].filter(Boolean).join("/");
  form.querySelector("[role=alert]")?.remove();
  let problem;
  try {
    const response = await fetch(url, request);
    if (!response.ok) problem = (await response.json()).detail;
  } catch {
    problem = "the cloud does not answer, so this may not have been done";
  }
  if (problem) {
    const text = `${problem[0].toUpperCase()}${problem.slice(1)}.`;
    form.append(Object.assign(document.createElement("p"), { role: "alert", className: "problem", textContent: text }));
  } else if (url === "/api/session") {
    location.reload();
  } else {
    form.reset();
    refresh();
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
