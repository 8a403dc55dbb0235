"use strict";

const form = document.getElementById("filter");
const fields = [...form.elements].filter((field) => field.matches("input, select"));

// The filter lives in the address, so that a link, a reload and Back all keep it.
function storeFilter() {
  const address = new URL(location);
  for (const { name, value } of fields) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  try {
    history.replaceState(null, "", address);
  } catch {
    // A sandboxed frame may not change its address.
  }
}

function watchFilter(apply) {
  const recall = () => {
    const stored = new URLSearchParams(location.search);
    fields.forEach((field) => (field.value = stored.get(field.name) ?? ""));
    apply();
  };
  form.hidden = false;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    storeFilter();
    apply();
  });
  addEventListener("popstate", recall);
  recall();
}

// "max" is to find max and amax, and not every op whose finding speaks of a maximum.
function searchFor(text, ops) {
  const tests = text.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    const isInName = (item) => item.op.toLowerCase().includes(word);
    if (ops.includes(word)) return isInName;
    if (ops.some((op) => op.includes(word))) return (item) => isInName(item) || item.text.split(/\W+/).includes(word);
    return (item) => item.text.includes(word);
  });
  return (item) => tests.every((test) => test(item));
}

// What has the focus must not end up under the bar, however many lines that takes.
const bar = document.querySelector("nav");
new ResizeObserver(() => document.documentElement.style.setProperty("--bar", `${bar.offsetHeight}px`)).observe(bar);

