// Makes every call of the official Node SDK, while a websocket client watches.
// It fails if the SDK has a call that is not made here.
const assert = require("node:assert/strict");
const { EventEmitter, once } = require("node:events");
const AgonesSDK = require("@google-cloud/agones-sdk");
const WebSocket = require("ws");

const unused = new Set();

function track(service) {
	for (const name of Object.getOwnPropertyNames(Object.getPrototypeOf(service))) {
		const method = service[name];
		if (name === "constructor" || typeof method !== "function") continue;
		unused.add(name);
		service[name] = (...args) => {
			unused.delete(name);
			return method.apply(service, args);
		};
	}
	return service;
}

// States is the sequence of states that one watcher has seen.
class States extends EventEmitter {
	seen = [];

	add(state) {
		if (state !== this.seen.at(-1)) this.seen.push(state);
		this.emit("change");
	}

	async reach(expected) {
		while (this.seen.length < expected.length) await once(this, "change");
		assert.deepEqual(this.seen.slice(0, expected.length), expected);
	}
}

async function counters(beta) {
	await beta.setCounterCapacity("rooms", 9);
	await beta.setCounterCount("rooms", 2);
	await beta.incrementCounter("rooms", 3);
	await beta.decrementCounter("rooms", 1);
	await assert.rejects(beta.incrementCounter("rooms", 6), /Found Count: 10, Capacity: 9/);
	assert.equal(await beta.getCounterCount("rooms"), 4);
	assert.equal(await beta.getCounterCapacity("rooms"), 9);
}

async function lists(beta) {
	await beta.appendListValue("guests", "ann");
	await beta.appendListValue("guests", "bob");
	await beta.setListCapacity("guests", 3); // Sends an empty mask.
	await beta.deleteListValue("guests", "ann");
	await assert.rejects(beta.appendListValue("guests", "bob"), /already exists/);
	assert.equal(await beta.getListCapacity("guests"), 3);
	assert.equal(await beta.getListLength("guests"), 1);
	assert.equal(await beta.listContains("guests", "ann"), false);
	assert.deepEqual(await beta.getListValues("guests"), ["bob"]);
}

async function players(alpha) {
	await alpha.setPlayerCapacity(2);
	assert.equal(await alpha.playerConnect("ann"), true);
	assert.equal(await alpha.playerConnect("bob"), true);
	assert.equal(await alpha.playerDisconnect("ann"), true);
	assert.equal(await alpha.isPlayerConnected("bob"), true);
	assert.equal(await alpha.getPlayerCapacity(), 2);
	assert.equal(await alpha.getPlayerCount(), 1);
	assert.deepEqual(await alpha.getConnectedPlayers(), ["bob"]);
}

async function main() {
	const sdk = track(new AgonesSDK());
	await sdk.connect();

	let shuttingDown = false;
	const fail = (error) => assert.ok(shuttingDown, error);
	const [overGRPC, overWebsocket] = [new States(), new States()];
	sdk.watchGameServer((gs) => overGRPC.add(gs.status.state), fail);
	const socket = new WebSocket(`ws://127.0.0.1:${process.env.AGONES_SDK_HTTP_PORT}/watch/gameserver`, { origin: "http://game.example" });
	socket.on("message", (frame) => overWebsocket.add(JSON.parse(frame).result.status.state));
	socket.on("error", fail);
	const expected = [];
	const reach = (...states) => {
		expected.push(...states);
		return Promise.all([overGRPC.reach(expected), overWebsocket.reach(expected)]);
	};
	await reach("Scheduled");
	socket.ping();
	await once(socket, "pong");

	sdk.health(fail);
	await sdk.setLabel("map", "dust");
	await sdk.setAnnotation("note", "héllo");
	await sdk.ready();
	await reach("Ready");
	const gs = await sdk.getGameServer();
	assert.equal(gs.objectMeta.name, "game");
	assert.deepEqual(gs.objectMeta.labelsMap, [["agones.dev/sdk-map", "dust"]]);
	assert.ok(gs.status.portsList[0].port > 0);
	assert.ok(gs.status.addressesList.some((address) => address.type === "PodIP"));

	await sdk.reserve(1);
	await reach("Reserved", "Ready");
	await sdk.allocate();
	await reach("Allocated");
	await counters(track(sdk.beta));
	await lists(sdk.beta);
	await players(track(sdk.alpha));

	socket.close(1000);
	assert.equal((await once(socket, "close"))[0], 1000);
	shuttingDown = true;
	await sdk.shutdown();
	await sdk.close();
	assert.deepEqual([...unused], [], "calls that were not made");
}

process.exitCode = 1; // In case the event loop runs dry while main still waits.
main().then(() => process.exit(0));
