// Not a module, so that it runs before the first paint and the wrong colours never flash.

{
  const root = document.documentElement;
  const chosen = localStorage.getItem("theme");
  if (chosen) root.dataset.theme = chosen;

  document.addEventListener("click", ({ target }) => {
    if (!(target instanceof Element && target.closest("#theme"))) return;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    root.dataset.theme = theme;
    // Going back to the system's colours goes back to following them.
    if (theme === system) localStorage.removeItem("theme");
    else localStorage.setItem("theme", theme);
  });
}
