// The filters. They only hide and open what is on the page, and never make markup of its text.
"use strict";
const form = document.getElementById("filters");
// Opening more than this many rows at once would bury the list of files.
const MOST_OPENED = 200;
const lower = (parent, selector) => parent.querySelector(selector).textContent.toLowerCase();
const files = Array.from(document.querySelectorAll(".file"), (node) => ({
  node,
  path: lower(node, ".path"),
  found: node.matches(".fails, .warns"),
  general: node.classList.contains("general"),
  startsOpen: node.open,
  listing: node.querySelector(".listing"),
  items: Array.from(node.querySelectorAll(".item"), (node) => ({
    node,
    text: lower(node, "summary"),
    found: node.matches(".fails, .warns"),
    ...node.dataset,
  })),
}));
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function filter() {
  const { text, state, kind, failing, shown } = form.elements;
  const words = text.value.toLowerCase().split(/\s+/).filter(Boolean);
  const hasWords = (text) => words.every((word) => text.includes(word));
  const hasState = (item) =>
    state.value === "" ? item.found : state.value === "all" ? item.state : item.state === state.value;
  const selects = Boolean(state.value || kind.value);
  let rows = 0;
  for (const file of files) {
    file.rows = 0;
    for (const item of file.items) {
      const matches =
        hasState(item) && (!kind.value || item.kind === kind.value) && hasWords(`${file.path} ${item.text}`);
      item.node.hidden = !matches;
      if (matches) file.rows += 1;
    }
    const matches = file.rows > 0 || (!selects && hasWords(file.path));
    file.node.hidden = !matches || (failing.checked && !file.found);
    if (!file.node.hidden) rows += file.rows;
  }
  const narrowed = selects || words.length > 0;
  for (const file of files) {
    file.node.open = narrowed ? file.rows > 0 && rows <= MOST_OPENED : file.startsOpen;
    if (file.listing) file.listing.open = !narrowed || file.rows === 0;
  }
  const sources = files.filter((file) => !file.general);
  const visible = sources.filter((file) => !file.node.hidden).length;
  shown.value = `${count(rows, state.value ? "mutant" : "finding")}; ${visible} of ${count(sources.length, "file")}`;
}

// Not every browser opens what holds the target of a link.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let node = target; node; node = node.parentElement) {
    if (node.tagName === "DETAILS") node.open = true;
  }
  return target;
}

form.hidden = false;
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", (event) => reveal(event.target.hash ?? ""));
filter();
reveal(location.hash)?.scrollIntoView();
