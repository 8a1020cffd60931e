"use strict";
// Only the rows on show are in the document, so a large program opens as fast as a small one.
const rows = JSON.parse(document.getElementById("functions").textContent)
  .map(([name, binary, before, after]) => ({ name, binary, before, after, key: name.toLowerCase() }))
  .sort((a, b) => Math.abs(b.after - b.before) - Math.abs(a.after - a.before));
const program = document.getElementById("program"); // Only if there are several.
const search = document.getElementById("search");
const digits = (value) => value.toLocaleString("en-US");

// Template arguments would push a function's own name out of sight. A click shows them.
function showName(cell, name) {
  let brief = name;
  for (let last = ""; name.length > 48 && brief !== last; ) {
    last = brief;
    brief = brief.replace(/(?<!operator<?)<[^<>]*>/g, "‹…›");
  }
  brief = brief.replaceAll("‹…›", "<…>");
  Object.assign(cell, { title: name, textContent: brief });
  cell.onclick = () => (cell.textContent = cell.classList.toggle("whole") ? name : brief);
}

function fill(id, sign, limit) {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = rows.filter(
    (row) =>
      (!program || row.binary === program.value) &&
      Math.sign(row.after - row.before) === sign &&
      words.every((word) => row.key.includes(word)),
  );
  const table = document.getElementById(id);
  table.hidden = !sign && !(words.length && found.length);
  table.tBodies[0].replaceChildren();
  for (const row of found.slice(0, limit)) {
    const line = table.tBodies[0].insertRow();
    const change = ["−", "", "+"][sign + 1] + digits(Math.abs(row.after - row.before));
    for (const text of [row.name, digits(row.before), digits(row.after), change]) {
      line.insertCell().textContent = text;
    }
    showName(line.firstChild, row.name);
    line.lastChild.className = ["good", "", "bad"][sign + 1];
  }
  const more = document.getElementById(`more-${id}`);
  more.hidden = table.hidden || found.length <= limit;
  more.textContent = `Show more of ${digits(found.length)}`;
  more.onclick = () => fill(id, sign, limit + 200);
}

search.oninput = () => {
  fill("shrank", -1, 12);
  fill("grew", 1, 12);
  fill("same", 0, 12);
};
if (program) program.onchange = search.oninput;
search.oninput();
for (const cell of document.querySelectorAll("#departures td[title], #frames td[title]")) showName(cell, cell.title);
