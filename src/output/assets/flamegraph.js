"use strict";

const details = document.getElementById("details");
const hint = "Click a frame to zoom in, and \"all\" to zoom out. Press / to search, Esc to reset.";
const frames = new Map(Array.from(document.querySelectorAll(".frame"), (element) => [element, {
	element,
	name: element.querySelector("text").textContent,
	start: Number(element.dataset.start),
	weight: Number(element.dataset.weight),
	y: Number(element.getAttribute("y")),
}]));
const [root] = frames.values();

function zoom(focus) {
	for (const frame of frames.values()) {
		const overlaps = frame === root ||
			(frame.start < focus.start + focus.weight &&
			 frame.start + frame.weight > focus.start);
		const fills = frame.y <= focus.y;
		const percent = (amount) => `${100 * amount / focus.weight}%`;

		frame.element.classList.toggle("hidden", !overlaps);
		frame.element.classList.toggle("caller", frame.y < focus.y);
		if (overlaps) {
			frame.element.setAttribute("x", fills ? 0 : percent(frame.start - focus.start));
			frame.element.setAttribute("width", fills ? "100%" : percent(frame.weight));
		}
	}
}

// Names such as operator[] or f(int) are found as typed, and so is what they match as a pattern.
function matcher(term) {
	try {
		const pattern = new RegExp(term, "i");
		return (name) => name.includes(term) || pattern.test(name);
	} catch {
		return (name) => name.includes(term);
	}
}

function search(term) {
	const matches = matcher(term);
	const found = [];
	let covered = 0;
	let end = 0;

	for (const frame of frames.values()) {
		const isMatch = term !== "" && frame !== root && matches(frame.name);

		if (frame.element.classList.toggle("match", isMatch))
			found.push(frame);
	}
	// A match inside another counts once.
	for (const frame of found.sort((a, b) => a.start - b.start || b.weight - a.weight)) {
		if (frame.start >= end) {
			covered += frame.weight;
			end = frame.start + frame.weight;
		}
	}
	document.getElementById("matched").textContent =
		term && `${(100 * covered / (root.weight || 1)).toFixed(1)}% matched`;
}

function addSearchField() {
	const holder = document.createElementNS("http://www.w3.org/2000/svg", "foreignObject");
	const field = document.createElementNS("http://www.w3.org/1999/xhtml", "input");

	for (const [name, value] of Object.entries({ x: "74%", y: 10, width: "25%", height: 26 }))
		holder.setAttribute(name, value);
	Object.assign(field, { id: "search", type: "search", placeholder: "Search" });
	field.addEventListener("input", () => search(field.value));
	holder.append(field);
	details.after(holder);
	return field;
}

const field = addSearchField();
const frameAt = (event) => frames.get(event.target.closest(".frame"));

document.addEventListener("click", (event) => frameAt(event) && zoom(frameAt(event)));
document.addEventListener("mouseover", (event) => {
	details.textContent = frameAt(event)?.element.querySelector("title").textContent ?? hint;
});
document.addEventListener("keydown", (event) => {
	if (event.key === "Escape") {
		search(field.value = "");
		zoom(root);
	} else if (event.target !== field &&
		   (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))) {
		event.preventDefault();
		field.focus();
	}
});
details.textContent = hint;
