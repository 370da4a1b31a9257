// Sends fetch() through the gate on a Node that has no NODE_USE_ENV_PROXY (before 22.21, and 23).
'use strict';

const DISPATCHER = Symbol.for('undici.globalDispatcher.1');
const DIRECT = /^(localhost|127\.[\d.]+|::1|0\.0\.0\.0)$/;

function connect({ hostname, protocol, port }, callback) {
  const host = hostname.replace(/^\[|\]$/g, '');
  const secure = protocol === 'https:';
  port = Number(port) || (secure ? 443 : 80);

  function settle(socket, event) {
    socket.once('error', callback).once(event, () => callback(null, socket.off('error', callback)));
  }
  function secured(options) {
    const servername = require('net').isIP(host) ? undefined : host;
    settle(require('tls').connect({ host, servername, ...options }), 'secureConnect');
  }

  if (DIRECT.test(host)) {
    return secure ? secured({ port }) : settle(require('net').connect(port, host), 'connect');
  }
  const path = `${host.includes(':') ? `[${host}]` : host}:${port}`;
  require('http')
    .request(gate, { method: 'CONNECT', path, headers: { host: path }, agent: false })
    .once('error', callback)
    .once('connect', (response, socket) => {
      if (response.statusCode !== 200) {
        socket.destroy();
        callback(new Error(response.statusMessage));
      } else if (secure) {
        secured({ socket });
      } else {
        callback(null, socket);
      }
    })
    .end();
}

const gate = process.env.HTTPS_PROXY;
const builtIn = process.allowedNodeEnvironmentFlags.has('--use-env-proxy');
if (builtIn) {
  // Node 22 would begin every run with a warning that its proxy support is experimental.
  for (const print of process.listeners('warning')) {
    process.off('warning', print).on('warning', (w) => w.code === 'UNDICI-EHPA' || print(w));
  }
} else if (gate && typeof fetch === 'function') {
  const original = fetch;
  let agent;
  // Node's HTTP client takes tens of milliseconds to load, so this waits for the first call.
  globalThis.fetch = function fetch(resource, options) {
    if (!agent) {
      new Headers(); // loads the client, which makes its default agent
      const usual = globalThis[DISPATCHER];
      agent = usual.constructor.name === 'Agent' ? new usual.constructor({ connect }) : usual;
      globalThis[DISPATCHER] = agent;
    }
    return original(resource, options);
  };
}
