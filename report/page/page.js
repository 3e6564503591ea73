// Filters the report's items and shows them a few at a time.
const FIRST_PAGE_SIZE = 20;
const NEXT_PAGE_SIZE = 100;
const byId = (id) => document.getElementById(id);
const items = JSON.parse(byId("data").textContent);
const selects = [...document.querySelectorAll("select")];
let shownCount = FIRST_PAGE_SIZE;

function verdictClass(verdict) {
  if (verdict === "scored") return ""; // neither right nor wrong
  return verdict === "passed" ? "passed" : "failed";
}

function itemCard(item) {
  const card = byId("item").content.firstElementChild.cloneNode(true);
  card.className = verdictClass(item.verdict);
  card.querySelector(".tag").textContent = item.label;
  card.querySelector(".name").textContent = item.name;
  card.querySelector(".source").textContent = `${item.model} · ${item.evaluation}`;
  card.querySelector(".prompt").textContent = item.prompt;
  card.querySelector(".output").textContent = item.output;
  return card;
}

function passesFilters(item) {
  return selects.every((select) => !select.value || item[select.dataset.key] === select.value);
}

function containsText(item, query) {
  return [item.name, item.prompt, item.output].some((text) => text.toLowerCase().includes(query));
}

function render() {
  const query = byId("search").value.toLowerCase();
  const matching = items.filter((item) => passesFilters(item) && containsText(item, query));
  byId("count").textContent = matching.length;
  byId("items").replaceChildren(...matching.slice(0, shownCount).map(itemCard));
  byId("more").hidden = matching.length <= shownCount;
}

for (const select of selects) {
  const values = new Set(items.map((item) => item[select.dataset.key]));
  for (const value of values) select.add(new Option(value, value));
}
byId("filters").addEventListener("input", () => {
  shownCount = FIRST_PAGE_SIZE;
  render();
});
byId("more").addEventListener("click", () => {
  shownCount += NEXT_PAGE_SIZE;
  render();
});
render();
