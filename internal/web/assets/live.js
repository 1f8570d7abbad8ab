// Keeps a page up to date. When the server reports a change, the page fetches itself and patches only what differs, so
// that typed text, the focus and the scroll position are kept.

// Forms are not submitted for this long after the list of requests changes, because a click may have been aimed at the
// card that was there before.
const settleMs = 900;

const main = document.getElementById("main");
const notice = document.getElementById("notice");
const offline = document.getElementById("offline");

const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const keyOf = (node) => node.nodeName + "#" + (node.getAttribute?.("id") ?? "");
const holdsFocus = (node) => node.contains(document.activeElement);

// A request that is no longer open stays on the page while someone is using it. Its forms still name the old target.
const inUse = (node) =>
  node.matches?.(".request:not(.decided)") &&
  (holdsFocus(node) || [...node.querySelectorAll("textarea")].some((field) => field.value));

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const unmatched = Map.groupBy(old.childNodes, keyOf);
  const wanted = [...fresh.childNodes].map((node) => {
    const match = unmatched.get(keyOf(node))?.shift();
    if (match) morph(match, node);
    return match ?? node;
  });
  const gone = new Set([...unmatched.values()].flat());
  for (const node of gone) {
    if (inUse(node)) node.classList.add("stale");
    else node.remove();
  }
  let next = old.firstChild;
  for (const node of wanted) {
    while (gone.has(next)) next = next.nextSibling;
    // Moving a node would make it lose the focus, so the other nodes are moved around it.
    if (node === next || holdsFocus(node)) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

const requestIds = () => [...main.querySelectorAll(".request")].map((request) => request.id).join();
const followed = () => [...main.querySelectorAll("[data-follow]")];
const atEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 8;

let settling;
function show(page) {
  const before = requestIds();
  const scrolledBack = followed().filter((box) => !atEnd(box));
  document.title = page.title;
  morphChildren(document.getElementById("top"), page.getElementById("top"));
  morphChildren(main, page.getElementById("main"));
  for (const box of followed()) if (!scrolledBack.includes(box)) box.scrollTop = box.scrollHeight;
  if (requestIds() !== before) {
    main.classList.add("settling");
    clearTimeout(settling);
    settling = setTimeout(() => main.classList.remove("settling"), settleMs);
  }
}

let fetching = false;
let wanted = false;
async function refresh() {
  wanted = true;
  if (fetching) return;
  fetching = true;
  while (wanted) {
    wanted = false;
    const response = await fetch(location.href).catch(() => null);
    const page = response?.ok && (await parse(response).catch(() => null));
    offline.hidden = Boolean(page);
    if (page) show(page);
  }
  fetching = false;
}

// A browser allows only a few connections to one server, so a hidden tab closes its stream.
let stream;
function listen() {
  stream?.close();
  if (document.hidden || !document.body.dataset.changes) return;
  stream = new EventSource(document.body.dataset.changes);
  stream.onmessage = refresh;
  stream.onerror = refresh;
}

async function decide(form) {
  const request = form.closest(".request");
  const response = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  const outcome = (await parse(response)).querySelector("#notice > *");
  if (!outcome) throw new Error(response.statusText);
  notice.replaceChildren(outcome);
  if (response.ok) {
    request.classList.add("decided");
    if (holdsFocus(request)) main.focus({ preventScroll: true });
  }
  await refresh();
}

const sending = new WeakSet();
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (main.classList.contains("settling") || sending.has(form)) return;
  sending.add(form);
  decide(form)
    .catch(() => (offline.hidden = false))
    .finally(() => sending.delete(form));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
  if (event.key === "Escape") notice.replaceChildren();
});
notice.addEventListener("click", () => getSelection().isCollapsed && notice.replaceChildren());
document.addEventListener("visibilitychange", listen);

for (const box of followed()) box.scrollTop = box.scrollHeight;
listen();
