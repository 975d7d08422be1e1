// The overlay: a dot for each peer, linked to the freshest entries of its view.

import { begin, colour, stroke } from "./charts.js";

const RING_HOLDS = 60; // more peers than this fill a disc instead
const MOST_LINKS = 300; // more would paint the picture solid
const TONES = ["together", "middling", "drift", "alone", "ink"];
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

/** Each side of a partition gets a shape of its own. Returns a map from peer to position. */
function layOut(peers, width, height) {
  const sides = [...new Set(peers.map((peer) => peer.side))].sort();
  const cell = width / sides.length;
  const places = new Map();
  sides.forEach((side, column) => {
    const members = peers.filter((peer) => peer.side === side);
    const ring = peers.length <= RING_HOLDS;
    members.forEach((peer, rank) => {
      const angle = rank * (ring ? (2 * Math.PI) / members.length : GOLDEN_ANGLE);
      const reach = ring ? 1 : Math.sqrt((rank + 0.5) / members.length);
      places.set(peer.index, [
        cell * (column + 0.5) + reach * Math.sin(angle) * (Math.min(cell, 1.9 * height) / 2 - 16),
        height / 2 - reach * Math.cos(angle) * (height / 2 - 12),
      ]);
    });
  });
  return places;
}

function drawPeer(pen, peer, [x, y], size, tones) {
  if (peer.state === "killed") {
    for (const slope of [size, -size]) {
      stroke(pen, [[x - 0.7 * size, y - 0.7 * slope], [x + 0.7 * size, y + 0.7 * slope]], tones.ink, size / 3);
    }
    return;
  }
  const grade = peer.error < 0.1 ? "together" : peer.error < 0.25 ? "middling" : "drift";
  pen.fillStyle = tones[peer.state === "online" && peer.error != null ? grade : "alone"];
  pen.beginPath();
  pen.arc(x, y, size, 0, 2 * Math.PI);
  pen.fill();
}

/** Draw the overlay, and return a function that finds the peer nearest to a point. */
export function drawOverlay(canvas, peers, chosen) {
  const { pen, width, height } = begin(canvas);
  const tones = Object.fromEntries(TONES.map((name) => [name, colour(name)]));
  const places = layOut(peers, width, height);
  const size = Math.max(2, Math.min(6.5, 70 / Math.sqrt(peers.length)));
  const links = peers
    .filter((peer) => peer.state === "online")
    .flatMap((peer) => peer.links.filter((to) => places.has(to)).map((to) => [peer.index, to]));

  const every = Math.ceil(links.length / MOST_LINKS);
  links.forEach(([from, to], count) => {
    if (from !== chosen && count % every) return;
    pen.globalAlpha = from === chosen ? 0.8 : 0.35 / Math.sqrt(every);
    stroke(pen, [places.get(from), places.get(to)], from === chosen ? tones.ink : tones.alone);
  });
  pen.globalAlpha = 1;
  for (const peer of peers) {
    drawPeer(pen, peer, places.get(peer.index), size + (peer.index === chosen ? 2.5 : 0), tones);
  }

  return (x, y) => {
    const distance = ([, place]) => Math.hypot(place[0] - x, place[1] - y);
    return [...places].sort((a, b) => distance(a) - distance(b))[0]?.[0];
  };
}
