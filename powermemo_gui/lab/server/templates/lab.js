// Optional enhancement: refreshes the pages, and preserves the fields of a rejected form.
"use strict";

// Otherwise reloading the page that shows a new token would make another.
if (document.getElementById("token")) history.replaceState(null, "", location.href);

const parsePage = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const renderedHtmlById = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.innerHTML]));

function showLocalTimes() {
  for (const element of document.querySelectorAll("time")) {
    element.textContent = new Date(element.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
}

function applyUpdate(page) {
  document.title = page.title;
  for (const updated of page.querySelectorAll("[data-live]")) {
    const region = document.getElementById(updated.id);
    region.toggleAttribute("data-changing", updated.hasAttribute("data-changing"));
    if (renderedHtmlById.get(updated.id) === updated.innerHTML) continue;
    const isScrolledToEnd = region.scrollTop + region.clientHeight >= region.scrollHeight - 4;
    renderedHtmlById.set(updated.id, updated.innerHTML);
    region.replaceChildren(...updated.childNodes);
    if (isScrolledToEnd) region.scrollTop = region.scrollHeight;
  }
  showLocalTimes();
}

// A form is being submitted. It may delete this page's job or log out, and a reload would abort it.
let isNavigating = false;
addEventListener("pageshow", () => (isNavigating = false));

async function refreshPage() {
  if (!document.hidden) {
    const response = await fetch(location.href).catch(() => null);
    const isUnreachable = !response || response.status >= 500;
    document.getElementById("away").hidden = !isUnreachable;
    if (!isUnreachable && !isNavigating && (response.redirected || !response.ok)) return location.reload();
    if (!isUnreachable && !isNavigating) await parsePage(response).then(applyUpdate, () => null);
  }
  setTimeout(refreshPage, document.querySelector("[data-changing]") ? 700 : 5000);
}

// Resolves to an error message, or navigates to the new job.
async function submitJob(form) {
  const { files, dataset } = form.elements.archive;
  if (files[0].size > Number(dataset.maxBytes)) return dataset.tooLarge;
  const response = await fetch(form.action, { method: "POST", body: new FormData(form) }).catch(() => null);
  if (!response) return "The upload did not get through. If the archive has changed, choose it again.";
  if (response.redirected) return location.assign(response.url);
  return (await parsePage(response)).getElementById("problem")?.textContent ?? `The server said ${response.status}.`;
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) event.preventDefault();
  isNavigating = form.id !== "new" && !event.defaultPrevented;
  if (form.id !== "new") return;
  event.preventDefault();
  const button = form.querySelector("button");
  const errorElement = document.getElementById("problem");
  button.disabled = true;
  button.textContent = "Uploading…";
  errorElement.hidden = true;
  const errorMessage = await submitJob(form);
  button.disabled = false;
  button.textContent = "Submit";
  if (errorMessage) {
    errorElement.textContent = errorMessage;
    errorElement.hidden = false;
  }
});

// A disabled field is not sent, so what was typed for another bench does no harm.
function disableUnsupportedFields() {
  const unsupported = document.querySelector("[name=bench]:checked")?.dataset.unsupported.split(" ") ?? [];
  for (const field of document.querySelectorAll("#new fieldset [name]")) {
    field.disabled = unsupported.includes(field.name === "example" ? "scenario" : field.name);
    field.closest("label").title = field.disabled ? "This bench does not have it." : "";
  }
}

document.addEventListener("change", disableUnsupportedFields);
addEventListener("pageshow", disableUnsupportedFields);
showLocalTimes();
document.getElementById("output")?.scrollTo(0, 1e9);
if (renderedHtmlById.size) setTimeout(refreshPage, 300);
