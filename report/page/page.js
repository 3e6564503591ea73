const PAGE = 20;
const byId = (id) => document.getElementById(id);
const items = JSON.parse(byId("data").textContent);
const selects = [...document.querySelectorAll("select")];
let shown = PAGE;

function card(item) {
  const article = byId("item").content.firstElementChild.cloneNode(true);
  const texts = [item.label, item.name, `${item.model} · ${item.evaluation}`, item.prompt, item.output];
  article.querySelectorAll(".tag, b, .quiet, pre").forEach((place, at) => (place.textContent = texts[at]));
  article.className = { passed: "passed", scored: "" }[item.verdict] ?? "failed";
  return article;
}

function draw() {
  const sought = byId("search").value.toLowerCase();
  const matching = items.filter(
    (item) =>
      selects.every((select) => !select.value || item[select.dataset.key] === select.value) &&
      [item.name, item.prompt, item.output].some((text) => text.toLowerCase().includes(sought)),
  );
  byId("count").textContent = matching.length;
  byId("items").replaceChildren(...matching.slice(0, shown).map(card));
  byId("more").hidden = matching.length <= shown;
}

for (const select of selects) {
  for (const value of new Set(items.map((item) => item[select.dataset.key]))) select.add(new Option(value, value));
}
byId("filters").addEventListener("input", () => ((shown = PAGE), draw()));
byId("more").addEventListener("click", () => ((shown += 5 * PAGE), draw()));
draw();
