// Chooses the panes on show, where the window has no room for all of them, and the theme.

import { $ } from "./dom.js";

// The width from which layout.css puts the inspector beside the transcript.
const wide = matchMedia("(min-width: 1140px)");

function showInspector(shown) {
  $("session").classList.toggle("inspecting", shown);
  $("inspect").ariaExpanded = shown;
}

export function showSessions() {
  $("app").classList.add("browsing");
  ($("sessions").querySelector("[aria-current]") ?? $("sessions").querySelector("a") ?? $("new")).focus();
}

export function showTranscript() {
  $("app").classList.remove("browsing");
  if (!wide.matches) showInspector(false);
}

export function setUpPanes() {
  showInspector(wide.matches);
  wide.addEventListener("change", () => showInspector(wide.matches));
  $("inspect").addEventListener("click", () => showInspector($("inspect").ariaExpanded !== "true"));
  $("show-sessions").addEventListener("click", showSessions);
  $("sidebar").addEventListener("click", ({ target }) => {
    if (!target.closest("a, #hide-sessions")) return;
    showTranscript();
    if (!$("sidebar").offsetParent) $("transcript").focus();
  });

  const root = document.documentElement;
  const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.style.colorScheme = localStorage.getItem("belay-theme") ?? "";
  $("theme").addEventListener("click", () => {
    const next = (root.style.colorScheme || system()) === "dark" ? "light" : "dark";
    // To choose the system's theme is to follow the system again.
    root.style.colorScheme = next === system() ? "" : next;
    localStorage.setItem("belay-theme", root.style.colorScheme);
  });
}
