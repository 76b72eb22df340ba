// Keys, confirmations and selection. Every page works without this script.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const rows = all("[data-rows] tbody tr");
const sorting = document.querySelector("[data-sorting]");
const boxes = sorting ? all("input[name=id]", sorting) : [];
const currentRow = () => rows.findIndex((row) => row.contains(document.activeElement));
const openRow = (row) => row.querySelector("a.open").click();

function focusRow(place) {
  rows[Math.max(0, Math.min(place, rows.length - 1))]?.querySelector("a.open").focus();
}

function showSelection() {
  const count = boxes.filter((box) => box.checked).length;
  sorting.querySelector("[data-selected]").textContent = count ? `${count} selected` : "";
  sorting.querySelector("[data-all]").checked = count > 0 && count === boxes.length;
}

// A key sorts the selected rows, or else the one that has the focus.
function press(control) {
  if (control.matches("input[type=search]")) return control.select(), control.focus();
  if (control.name === "do" && !boxes.some((box) => box.checked)) {
    const box = rows[currentRow()]?.querySelector("input[name=id]");
    if (!box) return;
    box.checked = true;
    control.click();
    box.checked = false; // the form has been sent, or its confirmation refused
  } else {
    control.click();
  }
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (event.key === "Escape" && isTyping) return event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = all("[data-key]").find((each) => each.dataset.key === event.key);
  if (event.key === "j") focusRow(currentRow() + 1);
  else if (event.key === "k") focusRow(currentRow() - 1);
  else if (event.key === "x") rows[currentRow()]?.querySelector("input[name=id]")?.click();
  else if (event.key === "Enter" && boxes.includes(event.target)) openRow(rows[currentRow()]);
  else if (control && !event.repeat) press(control);
  else return;
  event.preventDefault();
});

document.addEventListener("submit", (event) => {
  if (event.submitter?.formMethod === "dialog") return; // nothing is sent
  const form = event.target;
  const count = boxes.filter((box) => box.checked).length;
  const question = event.submitter?.matches("[data-releases]") && count > 1
    ? `Deliver these ${count} messages? That cannot be undone.`
    : event.submitter?.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) return event.preventDefault();
  if (form.method === "post") form.ariaBusy = "true"; // a second click must not repeat it
  if (sorting && form.method === "post") sessionStorage.setItem("row", currentRow());
});

// Empty fields would clutter an address that is meant to be shared.
document.addEventListener("formdata", (event) => {
  if (!event.target.matches("[data-tidy]")) return;
  for (const [name, value] of [...event.formData]) if (!value) event.formData.delete(name);
}, true);

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]")) for (const box of boxes) box.checked = target.checked;
  if (boxes.length && sorting.contains(target)) showSelection();
  if (target.matches("[data-max-bytes]")) {
    const isLarge = target.files[0]?.size > Number(target.dataset.maxBytes);
    target.setCustomValidity(isLarge ? "This file is too large." : "");
  }
  if (target.matches("[data-submits]")) target.form.requestSubmit();
});

for (const row of rows) {
  row.addEventListener("click", ({ target }) => {
    const isPlain = !target.closest("a, button, .c-check, .c-deeds") && getSelection().isCollapsed;
    if (isPlain) openRow(row);
  });
}

addEventListener("pageshow", () => all("form").forEach((form) => (form.ariaBusy = null)));

// Sorting goes on at the row that has moved up into the place of the last one.
const lastRow = sessionStorage.getItem("row");
sessionStorage.removeItem("row");
if (sorting && lastRow !== null && lastRow >= 0) focusRow(Number(lastRow));
