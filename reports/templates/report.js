const items = [...document.querySelectorAll("[data-op]")].map((element) => ({
  element,
  ...element.dataset,
  isFinding: element.matches(".finding"),
  text: searchableText(element),
}));
const opNames = [...new Set(items.map((item) => item.op.toLowerCase()))];

// Scripts and count tables name every dtype and check, so they would match nearly any search.
function searchableText(element) {
  const copy = element.cloneNode(true);
  copy.querySelectorAll(".script, .counts, .track, button").forEach((part) => part.remove());
  return copy.textContent.toLowerCase();
}

function applyFilter() {
  const { words, state, check, severity, op, dtype } = Object.fromEntries(fields.map((f) => [f.name, f.value]));
  const isFiltered = fields.some((field) => field.value);
  const hasWords = searchFor(words, opNames);
  const has = (list, wanted) => !wanted || (list ?? "").split(" ").includes(wanted);
  const hasState = (item) => (state === "other" ? "unjudged" in item : !state || item.state === state);
  const opsWithAMatch = new Set(items.filter((item) => item.isFinding && hasWords(item)).map((item) => item.op));
  for (const item of items) {
    const isFound = hasWords(item) || (!item.isFinding && opsWithAMatch.has(item.op));
    const isPicked = (!op || item.op === op) && (!item.isFinding || has(item.dtypes, dtype));
    const fits = hasState(item) && has(item.checks, check) && has(item.severities, severity);
    item.element.hidden = !(isFound && isPicked && fits);
  }
  for (const fold of document.querySelectorAll(".fold")) {
    fold.hidden = !fold.querySelector("[data-op]:not([hidden])");
    if (isFiltered || "wasFiltered" in fold.dataset) fold.open = isFiltered;
    fold.toggleAttribute("data-was-filtered", isFiltered);
  }
  const share = (selector, noun) => {
    const all = [...document.querySelectorAll(selector)];
    return `${all.filter((element) => !element.hidden).length} of ${all.length} ${noun}`;
  };
  const counts = `${share(".matrix [data-op]", "ops")}, ${share(".finding", "findings")}`;
  form.elements.shown.value = isFiltered ? [op, dtype, counts].filter(Boolean).join(", ") : "";
  form.elements.clear.hidden = !isFiltered;
}

function setFilter(values) {
  fields.forEach((field) => (field.value = values[field.name] ?? ""));
  storeFilter();
  applyFilter();
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (!target) return;
  if (target.hidden) setFilter({});
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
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

document.querySelectorAll(".finding button").forEach((button) => (button.hidden = false));
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (event.target.matches(".finding button")) copyScript(event.target);
  else if (event.target === form.elements.clear) setFilter({});
  else if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    // A cell shows all of its findings. The address changes first, so that Back has the earlier filter.
    event.preventDefault();
    location.hash = link.hash;
    if (link.dataset.filter) setFilter(JSON.parse(link.dataset.filter));
    reveal();
  }
});
watchFilter(applyFilter);
// After Back the browser knows where the page was, and the filter is the one that it had.
const revealIfShown = () => document.getElementById(location.hash.slice(1))?.hidden || reveal();
addEventListener("hashchange", revealIfShown);
revealIfShown();
