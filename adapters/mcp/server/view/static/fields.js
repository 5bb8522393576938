// The fields of a question that has a schema. The gateway passes on only the flat ones that MCP's forms allow.

function choicesOf(shape) {
  const titled = shape.oneOf ?? shape.anyOf;
  if (titled) return titled.map((choice) => [choice.title ?? choice.const, choice.const]);
  return shape.enum?.map((value, at) => [shape.enumNames?.[at] ?? value, value]);
}

// An input, and the function that reads it. That gives undefined for one left empty.
function inputFor(shape) {
  const choices = choicesOf(shape.items ?? shape);
  if (choices) {
    const multiple = shape.type === "array";
    const select = Object.assign(element("select"), { multiple });
    if (!multiple) select.append(new Option("", ""));
    for (const [title, value] of choices) {
      select.append(new Option(title, value, false, [shape.default].flat().includes(value)));
    }
    const chosen = () => [...select.selectedOptions].map((option) => option.value);
    return [select, () => (select.value === "" ? undefined : multiple ? chosen() : select.value)];
  }
  const input = element("input");
  if (shape.type === "boolean") {
    return [Object.assign(input, { type: "checkbox", checked: shape.default === true }), () => input.checked];
  }
  const numeric = shape.type === "integer" || shape.type === "number";
  input.type = numeric ? "number" : ({ email: "email", uri: "url", date: "date" }[shape.format] ?? "text");
  input.value = shape.default ?? "";
  const step = shape.type === "number" ? "any" : undefined;
  const { minimum: min, maximum: max, minLength, maxLength } = shape;
  const limits = { step, min, max, minLength, maxLength };
  for (const [name, limit] of Object.entries(limits)) if (limit !== undefined) input.setAttribute(name, limit);
  return [input, () => (input.value === "" ? undefined : numeric ? input.valueAsNumber : input.value)];
}

// Fills `place` with the fields. Returns the function that reads them all, or gives null and points at a wrong one.
function showFields(place, schema) {
  const fields = Object.entries(schema.properties).map(([name, shape]) => {
    const [input, value] = inputFor(shape);
    input.required = shape.type !== "boolean" && (schema.required ?? []).includes(name);
    const help = shape.description ? [element("span", "aside", shape.description)] : [];
    place.append(element("label", "", shape.title ?? name, ...help, input));
    return { name, input, value };
  });
  return () => {
    if (!fields.every(({ input }) => input.reportValidity())) return null;
    return Object.fromEntries(fields.map(({ name, value }) => [name, value()]).filter(([, v]) => v !== undefined));
  };
}
