// The server renders every page. This fetches the present one again, and swaps the parts that have changed.

const EVERY_MS = 3000;
const TYPING_MS = 200;
const TIMEOUT_MS = 20000;
const pause = document.getElementById("pause"); // absent for a dump
const form = document.querySelector("form");
const parts = [...document.querySelectorAll("[data-live]")];
const shown = new Map(parts.map((part) => [part, part.innerHTML]));
let latest = 0;

async function refresh({ asked = false } = {}) {
  const turn = ++latest;
  let page;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.ok) page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    // The notice below says so.
  }
  if (turn !== latest) return;
  document.getElementById("lost").hidden = Boolean(page);
  for (const part of page ? parts : []) {
    const fresh = page.getElementById(part.id);
    if (fresh.innerHTML !== shown.get(part) && !isInUse(part, asked)) swap(part, fresh);
  }
}

// A swap would close an open menu, or drop the text that the user is copying.
function isInUse(part, asked) {
  const selection = getSelection();
  const isCopying = !asked && !selection.isCollapsed && selection.containsNode(part, true);
  return isCopying || Boolean(part.querySelector("select:focus"));
}

function swap(part, fresh) {
  const focusable = () => [...part.querySelectorAll("a, summary, [tabindex]")];
  const nameOf = (element) => element.getAttribute("href") ?? element.tagName;
  const focused = focusable().find((element) => element === document.activeElement);
  const opened = [...part.querySelectorAll("details[open]")].map((details) => details.id);
  const scrolled = part.querySelector(".wide")?.scrollLeft;
  shown.set(part, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  if (scrolled) part.querySelector(".wide")?.scrollTo(scrolled, 0);
  if (focused) focusable().find((element) => nameOf(element) === nameOf(focused))?.focus({ preventScroll: true });
}

async function keepFresh() {
  if (!document.hidden && pause.ariaPressed === "false") await refresh();
  setTimeout(keepFresh, EVERY_MS);
}

if (pause) {
  pause.addEventListener("click", () => (pause.ariaPressed = String(pause.ariaPressed === "false")));
  setTimeout(keepFresh, EVERY_MS);
}

// The filters live in the URL, so that a view can be reloaded and bookmarked.
let typing;
form?.addEventListener("submit", (event) => event.preventDefault());
form?.addEventListener("input", () => {
  const query = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  history.replaceState(null, "", query ? `?${query}` : location.pathname);
  clearTimeout(typing);
  typing = setTimeout(() => refresh({ asked: true }), TYPING_MS);
});

// The map is one stop for the Tab key, since it may have thousands of nodes.
document.addEventListener("focusin", ({ target }) => {
  if (!target.matches("a.node")) return;
  document.querySelector('a.node[tabindex="0"]').tabIndex = -1;
  target.tabIndex = 0;
});

document.addEventListener("keydown", (event) => {
  const node = event.target;
  if (!node.matches("a.node") || event.altKey || event.ctrlKey || event.metaKey) return;
  const nodes = [...document.querySelectorAll("a.node")];
  const [at, rack] = [nodes.indexOf(node), node.parentElement];
  const moves = {
    ArrowDown: nodes[at + 1],
    ArrowUp: nodes[at - 1],
    ArrowRight: rack.nextElementSibling?.querySelector("a"),
    ArrowLeft: rack.previousElementSibling?.querySelector("a"),
    Home: nodes[0],
    End: nodes.at(-1),
  };
  if (!(event.key in moves)) return;
  event.preventDefault();
  moves[event.key]?.focus();
});
