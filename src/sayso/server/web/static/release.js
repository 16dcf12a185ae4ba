// Without this script, the report is pasted.
for (const picker of document.querySelectorAll("[data-fills]")) {
  picker.parentElement.hidden = false;
  picker.addEventListener("change", async () => {
    const [file] = picker.files;
    if (file) document.getElementById(picker.dataset.fills).value = await file.text();
  });
}
