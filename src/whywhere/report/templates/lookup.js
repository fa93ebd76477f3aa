// Data enters the page through textContent only, so it can never become markup.
document.querySelectorAll(".ww .lookup:not([data-ready])").forEach(async (root) => {
  root.dataset.ready = "yes";
  const PAGE = 10;
  const data = JSON.parse(root.querySelector("script").textContent);
  const columns = typeof data.columns === "string" ? await unpack(data.columns) : data.columns;
  const places = Object.keys(columns).filter((name) => /^(pos|neg)_\d+$/.test(name));
  const [search, order, slice] = root.querySelectorAll("input, select");
  const [status, found, more] = [".status", ".found", "button"].map((name) => root.querySelector(name));
  // A row is its position in the columns, which run from the highest score down.
  const ids = columns.id.map((id) => id.toLowerCase());
  const high = ids.map((_, row) => row);
  const orders = { high, low: [...high].reverse(), wrong: [...high].sort((a, b) => columns.miss[b] - columns.miss[a]) };
  const number = (count) => count.toLocaleString("en");
  const inSlice = (row, at) => (columns.slices[row] >> at) & 1;
  let matches, unbroken, shown, remark, drawnFor;

  function unpack(text) {
    const bytes = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
    return new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  function add(parent, tag, text = "", className = "") {
    return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
  }

  function addDrivers(body, row) {
    const drivers = places.filter((place) => columns[place][row]).map((place) => ({
      label: `${columns[place][row]} = ${columns[`${place}_value`][row]}`,
      text: columns[`${place}_effect`][row],
      size: parseFloat(columns[`${place}_effect`][row].replaceAll(",", "")),
      up: place.startsWith("pos"),
    }));
    const sentence = (verb, own) => (own.length ? ` It is ${verb} most by ${own.map((one) => one.label).join(", then ")}.` : "");
    const sides = sentence("raised", drivers.filter((one) => one.up)) + sentence("lowered", drivers.filter((one) => !one.up).reverse());
    const score = data.scored ? `The ${data.score} is ${columns.score[row]}.` : "";
    add(body, "p", score + sides + (columns.predicted ? ` The prediction is ${columns.predicted[row]}.` : ""));
    const reach = Math.max(...drivers.map((one) => one.size));
    for (const { label, text, size, up } of drivers) {
      const line = add(body, "div", "", "bar");
      add(line, "span", label);
      add(line, "span", (up ? "+" : "−") + text + data.unit, "small");
      const width = (50 * size) / reach;
      const style = { width: `${width}%`, marginLeft: `${up ? 50 : 50 - width}%`, background: up ? "#d55e00" : "#0072b2" };
      Object.assign(add(add(body, "div", "", "track"), "div").style, style);
    }
  }

  function prediction(row) {
    if (!columns.predicted || !data.scored) return `predicted ${(columns.predicted ?? columns.score)[row]}`;
    return data.confidence ? `${columns.score[row]} for ${columns.predicted[row]}` : `scored ${columns.score[row]}`;
  }

  function addRow(row, open) {
    const item = Object.assign(add(found, "details"), { open });
    const head = add(item, "summary");
    add(head, "b", columns.id[row]);
    add(head, "span", `${prediction(row)}; actual: ${columns.actual[row]} `);
    if (columns.predicted && columns.predicted[row] !== columns.actual[row]) add(head, "span", "wrong", "tag");
    const body = add(item, "div", "", "opened");
    addDrivers(body, row);
    data.slices.forEach((name, at) => inSlice(row, at) && add(body, "p", `In ${name}`, "small"));
    return head;
  }

  function showMore(count) {
    const wanted = search.value.trim().toLowerCase();
    const heads = matches.slice(shown, shown + count).map((row, at) => {
      if (shown + at === unbroken) add(found, "p", "From here on the list skips rows that are not in this file.", "small gap");
      return addRow(row, ids[row] === wanted);
    });
    shown += heads.length;
    const tally = matches.length ? `Showing ${number(shown)} of ${number(matches.length)} in this file. Select a row to open it.` : "";
    status.textContent = `${remark} ${tally}`.trim();
    more.hidden = shown >= matches.length;
    return heads[0];
  }

  function remarkOn(wanted) {
    if (!wanted) {
      if (!matches.length) return "No row of this slice is in this file.";
      return unbroken > 0 && unbroken < Infinity ? `The first ${number(unbroken)} skip no row.` : "";
    }
    if (matches.some((row) => ids[row] === wanted)) return "";
    if (ids.includes(wanted)) return "That row is here, but not in the slice chosen under “Show”; choose “All rows”.";
    const left = ids.length < data.total ? `; or a test row that did not fit in this file${data.drivers ? ", which drivers.csv has" : ""}` : "";
    const others = data.drivers ? " To score any other row, run “whywhere explain” on a file that holds it." : "";
    const partial = matches.length ? " Those below only contain the text." : "";
    return `No row here has exactly that id. It may be mistyped; or a row that the model was not judged on${left}.${others}${partial}`;
  }

  function draw() {
    const choice = JSON.stringify([search.value, order.value, slice.value]);
    if (choice === drawnFor) return;
    drawnFor = choice;
    const wanted = search.value.trim().toLowerCase();
    const keep = (row) => ids[row].includes(wanted) && (!slice.value || inSlice(row, +slice.value));
    matches = orders[order.value].filter(keep).sort((a, b) => (ids[b] === wanted) - (ids[a] === wanted));
    const whole = wanted || ids.length === data.total;
    unbroken = whole ? Infinity : orders[order.value].slice(0, data.complete[order.value]).filter(keep).length;
    [shown, remark] = [0, remarkOn(wanted)];
    found.replaceChildren();
    showMore(PAGE);
  }

  [search, order, slice].forEach((control) => control.addEventListener("input", draw));
  more.addEventListener("click", () => showMore(4 * PAGE).focus());
  // On Back, a browser puts the controls' values back just after this event, and fires none for them.
  addEventListener("pageshow", () => setTimeout(draw));
  root.querySelector(".interactive").hidden = false;
  draw();
});
