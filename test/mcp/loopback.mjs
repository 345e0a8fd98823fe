// Preloaded into servers that would listen on every interface. It also prints the port that they got.
import http from "node:http";

const { listen } = http.Server.prototype;
http.Server.prototype.listen = function (port, callback) {
  this.once("listening", () => process.env.PORT && console.log(`port ${this.address().port}`));
  return listen.call(this, Number(port), "127.0.0.1", callback);
};
