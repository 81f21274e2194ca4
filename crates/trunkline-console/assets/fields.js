// Lets a one-line field take several lines.

/** Enter sends a one-line field. This makes it a box, on request or for pasted lines.
 * @param {HTMLInputElement} line */
function offerMoreLines(line) {
  const button = line.closest(".one-field")?.querySelector(".more-lines");
  /** @param {string} inserted */
  const grow = (inserted) => {
    const box = document.createElement("textarea");
    for (const { name, value } of line.attributes) box.setAttribute(name, value);
    box.value = line.value;
    box.setRangeText(inserted, line.selectionStart ?? 0, line.selectionEnd ?? 0, "end");
    line.replaceWith(box);
    button?.remove();
    box.focus();
  };
  button?.removeAttribute("hidden");
  button?.addEventListener("click", () => {
    line.setSelectionRange(line.value.length, line.value.length);
    grow("");
  });
  line.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.shiftKey || event.isComposing) return;
    event.preventDefault();
    grow("\n");
  });
  line.addEventListener("paste", (event) => {
    const text = event.clipboardData?.getData("text") ?? "";
    if (!/[\r\n]/.test(text.trimEnd())) return;
    event.preventDefault();
    grow(text);
  });
}

for (const line of document.querySelectorAll("input[data-grows]")) {
  if (line instanceof HTMLInputElement) offerMoreLines(line);
}
