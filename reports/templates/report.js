"use strict";

const form = document.getElementById("filter");
const items = [...document.querySelectorAll("[data-op]")].map((element) => ({
  element,
  ...element.dataset,
  isFinding: element.matches(".finding"),
  text: searchableText(element),
}));

// Scripts and count tables name every dtype and check, so they would match nearly any search.
function searchableText(element) {
  const copy = element.cloneNode(true);
  copy.querySelectorAll(".script, .counts, button").forEach((part) => part.remove());
  return copy.textContent.toLowerCase();
}

function applyFilter() {
  const words = form.elements.words.value.toLowerCase().split(/\s+/).filter(Boolean);
  const state = form.elements.state.value;
  const check = form.elements.check.value;
  const hasWords = (item) => words.every((word) => item.text.includes(word));
  const hasState = (item) =>
    state === "other" ? !["pass", "fail", "known", "partial", "note"].includes(item.state) : !state || item.state === state;
  const opsWithAMatch = new Set(items.filter((item) => item.isFinding && hasWords(item)).map((item) => item.op));
  for (const item of items) {
    const found = hasWords(item) || (!item.isFinding && opsWithAMatch.has(item.op));
    item.element.hidden = !(found && hasState(item) && (!check || item.checks.split(" ").includes(check)));
  }
  const share = (selector, noun) => {
    const all = [...document.querySelectorAll(selector)];
    return `${all.filter((element) => !element.hidden).length} of ${all.length} ${noun}`;
  };
  form.elements.shown.value =
    words.length || state || check ? `${share("#ops [data-op]", "ops")}, ${share(".finding", "findings")}` : "";
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  if (target.hidden) {
    form.reset();
    applyFilter();
  }
  if (target.matches("details")) target.open = true;
  target.scrollIntoView();
}

async function copyScript(button) {
  const script = button.closest(".finding").querySelector(".script");
  try {
    await navigator.clipboard.writeText(script.querySelector("code").textContent);
    button.textContent = "Copied";
  } catch {
    // Pages on plain HTTP have no clipboard.
    script.open = true;
    getSelection().selectAllChildren(script.querySelector("code"));
    button.textContent = "Selected: now copy";
  }
  setTimeout(() => (button.textContent = "Copy repro"), 2000);
}

document.querySelectorAll("#filter, .finding button").forEach((control) => (control.hidden = false));
form.addEventListener("input", applyFilter);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", ({ target }) => {
  if (target.matches(".finding button")) copyScript(target);
  // Following the link to the current address fires no hashchange.
  else if (target.closest("a")?.getAttribute("href") === location.hash) reveal(location.hash);
});
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);
