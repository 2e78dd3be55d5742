// Calls the REST API with the sign-in cookie, and shows its errors in a form.

export class ApiError extends Error {
  // `error` is a message, or the `error` field of the response body. `status` is 0 if there was no response.
  constructor(status, error) {
    super(error?.message ?? error ?? `The server responded with status ${status}.`);
    this.status = status;
    this.details = error?.details ?? [];
  }
}

export async function callApi(method, path, body) {
  const request = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, request).catch(() => {
    throw new ApiError(0, "The server cannot be reached. Check that evalpond up is running.");
  });
  const responseBody = await response.json().catch(() => null);
  if (response.status === 401) {
    throw new ApiError(401, "You are signed out. Sign in from another tab, then try again.");
  }
  if (!response.ok) throw new ApiError(response.status, responseBody?.error);
  return responseBody;
}

// Call `submit` when `form` is submitted, and show any error that it throws.
// `findControl(fieldPath)` returns the control for a dotted field path of the API, if the form has one.
export function registerSubmitHandler(form, submit, findControl) {
  const button = form.querySelector("[type=submit]");
  // The button starts disabled: without this handler, the browser would submit the form and lose the input.
  button.disabled = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    clearErrors(form);
    button.disabled = true;
    try {
      await submit();
    } catch (error) {
      showErrors(form, error, findControl);
    } finally {
      button.disabled = false;
    }
  });
}

function clearErrors(form) {
  form.querySelector("[role=alert]").textContent = "";
  for (const fieldError of form.querySelectorAll(".field-error")) fieldError.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

function showErrors(form, error, findControl) {
  const details = error.details ?? [];
  const alertLines = details.length ? [] : [error.message];
  details.forEach(({ field, message }, index) => {
    const control = findControl?.(field);
    if (control) markInvalid(control, control.value.trim() ? message : "This field is required.", `error-${index}`);
    else alertLines.push(`${field}: ${message}`);
  });
  const firstInvalidControl = form.querySelector("[aria-invalid]");
  if (firstInvalidControl) alertLines.unshift("Correct the marked fields, then try again.");
  const alert = form.querySelector("[role=alert]");
  alert.textContent = alertLines.join("\n");
  (firstInvalidControl ?? alert).focus();
}

function markInvalid(control, message, id) {
  const fieldError = Object.assign(document.createElement("p"), { className: "field-error", id, textContent: message });
  control.closest(".field").append(fieldError);
  control.setAttribute("aria-invalid", "true");
  control.setAttribute("aria-describedby", id);
}
