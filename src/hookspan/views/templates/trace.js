// A link's row is inside closed folds. Recent browsers open them by themselves, but none moves the keyboard there.
function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (!target) return;
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    fold.open = true;
  }
  target.scrollIntoView();
  target.closest("details")?.querySelector("summary").focus({ preventScroll: true });
}
addEventListener("hashchange", reveal);
reveal();
