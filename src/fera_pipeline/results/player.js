// The player of player.html. player.py writes its data. Users' text goes only into textContent.
(async () => {
  const LEVEL_COUNT = 200, MISSING_LEVEL = 255, TIME_UNITS_PER_SECOND = 10000, TOLERANCE = 0.001;
  const FACE_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#555555"];
  const STATE_COLOURS = ["#c9ced6", "#f1f3f6", "#f6cfe0"]; // no face, usable, low quality
  const getElement = (id) => document.getElementById(id);
  const data = JSON.parse(getElement("player-data").textContent);
  const video = document.querySelector("#player video");

  async function unpackArray(text, ArrayType) {
    const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new ArrayType(await new Response(stream).arrayBuffer());
  }

  function createElement(tag, properties = {}, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  }

  const differences = await unpackArray(data.frames, Int32Array);
  const frameCount = differences.length / 3;
  const getRow = (array, row) => array.subarray(row * frameCount, (row + 1) * frameCount);
  const [starts, ends, numbers] = [TIME_UNITS_PER_SECOND, TIME_UNITS_PER_SECOND, 1].map((scale, row) => {
    let sum = 0;
    return Float64Array.from(getRow(differences, row), (step) => (sum += step) / scale);
  });
  for (const [index, face] of data.faces.entries()) {
    face.states = await unpackArray(face.states, Uint8Array);
    face.levels = await unpackArray(face.levels, Uint8Array);
    face.boxes = await unpackArray(face.boxes, Int16Array);
    face.colour = FACE_COLOURS[index % FACE_COLOURS.length];
    face.title = face.name ? `${face.name} (face ${face.id})` : `Face ${face.id}`;
    getElement("face").append(new Option(face.title, index));
  }

  const duration = ends.at(-1), marks = data.marks, lanes = [];
  let face = data.faces[0], laneIndex = Math.max(data.lanes.findIndex((lane) => lane.label === "AU12"), 0);
  let time = 0, view = { start: 0, length: duration }, markStart = null, hasUnsavedMarks = false;

  /** The index of the last frame that starts at or before `seconds`, or else the first. */
  function findFrame(seconds) {
    let low = 0, high = frameCount - 1;
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (starts[middle] <= seconds + TOLERANCE) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  function formatTime(seconds, digits) {
    const rounded = Number(seconds.toFixed(digits));
    return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(digits).padStart(digits ? 3 + digits : 2, "0")}`;
  }

  // Drawing

  function addLane(title, height, drawContent) {
    const canvas = createElement("canvas"), output = createElement("output");
    const header = createElement("header", {}, createElement("span", { textContent: title }), output);
    const element = createElement("div", { className: "lane" }, header, createElement("div", { className: "plot" }, canvas));
    canvas.style.height = `${height}px`;
    canvas.onclick = (event) => seekTime(view.start + (event.offsetX / canvas.clientWidth) * view.length);
    getElement("lanes").append(element);
    lanes.push({ element, header, canvas, output, height, drawContent });
    return lanes.at(-1);
  }

  function drawLanes() {
    const width = lanes[0].canvas.clientWidth;
    const toX = (seconds) => ((seconds - view.start) / view.length) * width;
    const first = findFrame(view.start), last = Math.min(findFrame(view.start + view.length) + 1, frameCount - 1);
    for (const { canvas, height, drawContent } of lanes) {
      [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
      const context = canvas.getContext("2d");
      context.scale(devicePixelRatio, devicePixelRatio);
      context.font = "11px system-ui, sans-serif";
      const fillSpan = (start, end, colour) => {
        context.fillStyle = colour;
        context.fillRect(toX(start), 0, Math.max(toX(end) - toX(start), 1), height);
      };
      drawContent({ context, width, height, toX, first, last, fillSpan });
    }
  }

  function drawAxis({ context, width, toX }) {
    const steps = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600];
    const step = steps.find((seconds) => (seconds / view.length) * width >= 60) ?? 86400;
    context.fillStyle = "#55606e";
    for (let index = Math.ceil(view.start / step); index * step < view.start + view.length; index++) {
      context.fillRect(toX(index * step), 10, 1, 10);
      context.fillText(formatTime(index * step, step < 1 ? 1 : 0), toX(index * step) + 3, 14);
    }
  }

  function drawStates({ first, last, fillSpan }, states, colours) {
    fillSpan(view.start, view.start + view.length, colours[0]);
    for (let index = first, runStart = first; index <= last; index++) {
      if (index < last && states[index + 1] === states[index] && ends[index] >= starts[index + 1]) continue;
      fillSpan(starts[runStart], ends[index], colours[states[index]]);
      runStart = index + 1;
    }
  }

  function drawNamedSpans({ context, toX, fillSpan }, spans) {
    for (const [start, end, text, colour] of spans) {
      fillSpan(start, end, colour ?? "#cfe6d8");
      context.fillStyle = "#55606e";
      context.fillRect(toX(start), 0, 1, 20);
      context.save();
      context.beginPath();
      context.rect(toX(start), 0, toX(end) - toX(start), 20);
      context.clip();
      context.fillStyle = "#1c2430";
      context.fillText(text, Math.max(toX(start), 0) + 4, 14);
      context.restore();
    }
  }

  /** Each pixel column spans its frames' lowest and highest level, so no peak is lost. */
  function drawCurve({ context, height, toX, first, last }, levels, colour, lineWidth) {
    const toY = (level) => height - 1 - (level / LEVEL_COUNT) * (height - 2);
    const isJoined = (index) => index > first && levels[index - 1] !== MISSING_LEVEL && ends[index - 1] >= starts[index];
    context.beginPath();
    for (let index = first; index <= last; index++) {
      if (levels[index] === MISSING_LEVEL) continue;
      const x = toX(starts[index]);
      let low = levels[index], high = low;
      context[isJoined(index) ? "lineTo" : "moveTo"](x, toY(low));
      while (index < last && toX(starts[index + 1]) < x + 1 && levels[index + 1] !== MISSING_LEVEL && isJoined(index + 1)) {
        index++;
        [low, high] = [Math.min(low, levels[index]), Math.max(high, levels[index])];
      }
      for (const level of [low, high, levels[index]]) context.lineTo(x, toY(level));
      context.lineTo(toX(ends[index]), toY(levels[index]));
    }
    Object.assign(context, { strokeStyle: colour, lineWidth, lineJoin: "round", lineCap: "round" });
    context.stroke();
  }

  function drawScores(plot, index) {
    if (!face) return;
    const { context, width, height, fillSpan } = plot, { low, high, threshold } = data.lanes[index];
    drawStates(plot, face.states, STATE_COLOURS);
    for (const [onset, offset] of face.events[index]) fillSpan(onset, offset, "#f7d9a0b0");
    const guide = low < 0 ? 0 : threshold;
    context.fillStyle = "#7d8896";
    for (let x = 0; guide !== null && x < width; x += 8) {
      context.fillRect(x, Math.round(height * (1 - (guide - low) / (high - low))), 4, 1);
    }
    for (const other of data.faces) if (other !== face) drawCurve(plot, getRow(other.levels, index), other.colour, 0.4);
    drawCurve(plot, getRow(face.levels, index), face.colour, 1.4);
  }

  function drawBoxes(frame) {
    const svg = getElement("boxes");
    const createShape = (tag, attributes, text = "") => {
      const shape = document.createElementNS(svg.namespaceURI, tag);
      for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
      shape.textContent = text;
      svg.append(shape);
    };
    svg.replaceChildren();
    if (!video.videoWidth || frame < 0) return;
    svg.setAttribute("viewBox", `0 0 ${video.videoWidth} ${video.videoHeight}`);
    for (const { states, boxes, colour, id, name } of data.faces) {
      if (!states[frame] || boxes.length < 4 * frameCount) continue;
      const [x, y, width, height] = [0, 1, 2, 3].map((row) => boxes[row * frameCount + frame]);
      const size = video.videoHeight / 18, halo = { stroke: "#fff", "stroke-width": size / 5, "paint-order": "stroke" };
      createShape("rect", { x, y, width, height, stroke: colour });
      createShape("text", { x, y: Math.max(y - size / 3, size), fill: colour, "font-size": size, ...halo }, name || id);
    }
  }

  function updateView(mustDraw = false) {
    const length = Math.min(Number(getElement("zoom").value), duration);
    if (length !== view.length || time < view.start || time > view.start + length) {
      const start = Math.max(Math.min(time - length / 5, duration - length), 0);
      mustDraw ||= start !== view.start || length !== view.length;
      view = { start, length };
    }
    if (mustDraw) drawLanes();
    const index = findFrame(time), isShown = starts[index] <= time + TOLERANCE && time <= ends[index] + TOLERANCE;
    getElement("lanes").style.setProperty("--playhead", `${(100 * (time - view.start)) / view.length}%`);
    getElement("clock").textContent = `${formatTime(time, 2)}, ${isShown ? `frame ${numbers[index]}` : "no frame"}`;
    for (const [row, lane] of scoreLanes.entries()) {
      const level = face && isShown ? face.levels[row * frameCount + index] : MISSING_LEVEL, { low, high } = data.lanes[row];
      const value = low + (level / LEVEL_COUNT) * (high - low);
      lane.output.value = level === MISSING_LEVEL ? "" : value.toFixed(high > 5 ? 0 : 2);
      lane.element.classList.toggle("selected", row === laneIndex);
    }
    drawBoxes(isShown ? index : -1);
  }

  addLane("Time (min:s)", 20, drawAxis).element.id = "axis";
  for (const [name, spans] of data.tiers) addLane(name, 20, (plot) => drawNamedSpans(plot, spans));
  const markLane = addLane("Marked spans", 20, (plot) =>
    drawNamedSpans(plot, marks.map(([start, end, kind, reason]) => [start, end, reason || kind, kind === "speech" ? "#d9d2f0" : "#f3b9b0"])),
  );
  for (const { title, states, colour } of data.faces) {
    addLane(title, 12, (plot) => drawStates(plot, states, [STATE_COLOURS[0], colour, STATE_COLOURS[2]]));
  }
  const scoreLanes = data.lanes.map(({ title, label }, index) => {
    const lane = addLane(title, 32, (plot) => drawScores(plot, index));
    lane.element.dataset.label = label;
    lane.header.tabIndex = 0;
    lane.header.onfocus = () => ((laneIndex = index), updateView());
    return lane;
  });

  // Playback

  function seekTime(seconds) {
    time = Math.min(Math.max(seconds, 0), duration);
    video.currentTime = time;
    updateView();
  }

  function seekFrame(index) {
    const frame = Math.min(Math.max(index, 0), frameCount - 1);
    video.pause();
    // Just inside the frame, since at its rounded start a browser may show the one before.
    seekTime(starts[frame] + Math.min((ends[frame] - starts[frame]) / 2, 0.004));
  }

  function seekEvent(direction) {
    const onsets = (face?.events[laneIndex] ?? []).map(([onset]) => findFrame(onset)), frame = findFrame(time);
    const target = direction > 0 ? onsets.find((onset) => onset > frame) : onsets.findLast((onset) => onset < frame);
    if (target === undefined) getElement("clock").textContent = `No ${direction > 0 ? "later" : "earlier"} ${data.lanes[laneIndex].label} event`;
    else seekFrame(target);
  }

  function followVideo() {
    if (video.videoWidth) time = video.currentTime;
    getElement("play").textContent = video.paused ? "Play" : "Pause";
    updateView();
    if (!video.paused) requestAnimationFrame(followVideo);
  }

  function loadNextVideo() {
    const url = data.videos.shift();
    getElement("unplayable").hidden = Boolean(url);
    getElement("screen").hidden = !url;
    if (url) video.src = url;
  }

  function applyFragment() {
    const fields = new URLSearchParams(location.hash.slice(1));
    const faceIndex = data.faces.findIndex(({ id }) => String(id) === fields.get("face"));
    const index = data.lanes.findIndex(({ label }) => label === fields.get("label"));
    if (faceIndex >= 0) face = data.faces[(getElement("face").value = faceIndex)];
    if (index >= 0) scoreLanes[(laneIndex = index)].element.scrollIntoView({ block: "nearest" });
    if (fields.has("t")) seekTime(Number(fields.get("t")) || 0);
    updateView(true);
  }

  // Marked spans

  function listMarks() {
    const items = marks.map(([start, end, kind, reason, faceId, participant], index) => {
      const person = participant || (faceId === "" ? "everyone" : `face ${faceId}`);
      const text = `${formatTime(start, 2)} to ${formatTime(end, 2)}: ${kind}, ${person}${reason && `, ${reason}`}`;
      const onclick = () => (marks.splice(index, 1), (hasUnsavedMarks = true), listMarks());
      return createElement("li", {}, text, createElement("button", { textContent: "Remove", onclick }));
    });
    getElement("marks").replaceChildren(...items);
    getElement("save").disabled = !marks.length;
    markLane.element.style.display = marks.length ? "" : "none";
    updateView(true);
  }

  function toggleMark() {
    const frame = findFrame(time);
    if (markStart !== null) {
      const faceId = face && getElement("scope").value === "face" ? face.id : "";
      const bounds = [starts[Math.min(markStart, frame)], ends[Math.max(markStart, frame)]];
      marks.push([...bounds, getElement("kind").value, getElement("reason").value.trim(), faceId, ""]);
      hasUnsavedMarks = true;
      listMarks();
    }
    markStart = markStart === null ? frame : null;
    getElement("mark").textContent = markStart === null ? "Start span here" : `End the span from ${formatTime(starts[frame], 2)}`;
  }

  function saveMarks() {
    // A leading quote keeps a spreadsheet from evaluating the text. Four decimals cannot be thousands.
    const formatText = (text) => `"${String(text).replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
    const rows = marks.map(([start, end, ...texts]) => [formatText(data.title), start.toFixed(4), end.toFixed(4), ...texts.map(formatText)]);
    const csv = ["\ufeffvideo,start,end,kind,reason,face_id,participant", ...rows, ""].join("\r\n");
    createElement("a", { href: URL.createObjectURL(new Blob([csv], { type: "text/csv" })), download: data.spansName }).click();
    hasUnsavedMarks = false;
  }

  const actions = {
    play: () => (video.paused ? video.play().catch(followVideo) : video.pause()),
    "previous-frame": () => seekFrame(findFrame(time) - 1),
    "next-frame": () => seekFrame(findFrame(time) + 1),
    "previous-event": () => seekEvent(-1),
    "next-event": () => seekEvent(1),
    mark: toggleMark,
    save: saveMarks,
  };
  const shortcuts = { " ": "play", ArrowLeft: "previous-frame", ArrowRight: "next-frame", p: "previous-event", n: "next-event" };
  for (const [id, action] of Object.entries(actions)) getElement(id).onclick = action;
  onkeydown = (event) => {
    const isHandled = event.target.closest(event.key === " " ? "input, select, button, summary" : "input, select");
    if (!shortcuts[event.key] || isHandled || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[shortcuts[event.key]]();
  };
  getElement("speed").onchange = (event) => (video.playbackRate = video.defaultPlaybackRate = Number(event.target.value));
  getElement("zoom").onchange = () => updateView();
  getElement("face").onchange = (event) => ((face = data.faces[event.target.value]), updateView(true));
  document.querySelector("#unplayable strong").textContent = data.title;
  document.querySelector("#unplayable input").onchange = (event) => {
    data.videos.push(URL.createObjectURL(event.target.files[0]));
    loadNextVideo();
  };
  video.onplay = video.onpause = video.onseeked = followVideo;
  video.onclick = actions.play;
  video.onerror = loadNextVideo;
  // A file whose sound is playable and whose picture is not raises no error.
  video.onloadedmetadata = () => (video.videoWidth ? seekTime(time) : loadNextVideo());
  onbeforeunload = (event) => (hasUnsavedMarks ? event.preventDefault() : undefined);
  onresize = () => updateView(true);
  onhashchange = applyFragment;
  loadNextVideo();
  listMarks();
  applyFragment();
  getElement("player").dataset.ready = "";
})();
