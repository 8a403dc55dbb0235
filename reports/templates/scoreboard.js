const rows = [...document.querySelectorAll("tr[data-op]")].map((element) => ({
  element,
  op: element.dataset.op,
  text: element.textContent.toLowerCase(),
}));

watchFilter(() => {
  const matches = searchFor(form.elements.words.value, rows.map((row) => row.op.toLowerCase()));
  rows.forEach((row) => (row.element.hidden = !matches(row)));
});
