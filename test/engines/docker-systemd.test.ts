// The unit under a real systemd, which is process 1 of a container that has this machine's /usr.
import { realpathSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFailed, test, vi } from "vitest";
import { ROOT } from "../support.ts";
import { KEY, output, runOver } from "./deployment/support.ts";

const UNIT = "/etc/systemd/system/agent-spaces.service";

// The cgroups are the container's own.
const BOOT = `
for hierarchy in /sys/fs/cgroup/*; do mount -o remount,rw,bind $hierarchy; done
mount --make-rshared /
ln -s /opt/node /usr/local/bin/node
ln -s /opt/agent-spaces/dist/cli/main.js /usr/local/bin/agent-spaces
echo agent-spaces:x:900:900::/:/bin/false >>/etc/passwd
echo agent-spaces:x:900: >>/etc/group
mkdir -p /etc/agent-spaces /var/tmp ${UNIT}.d
printf '%s\\n' [Service] StandardOutput=append:/tmp/log >${UNIT}.d/log.conf
printf '%s\\n' AGENT_SPACES_API_KEY=${KEY} 'AGENT_SPACES_FLAGS=--port 7900' >/etc/agent-spaces/environment
for target in sysinit basic; do echo '[Unit]' >/etc/systemd/system/$target.target; done
# None of the machine's own units or generators.
export SYSTEMD_UNIT_PATH=/etc/systemd/system SYSTEMD_GENERATOR_PATH=/none
exec /lib/systemd/systemd --unit=basic.target`;

const inside = (...command) => output("docker", "exec", "systemd", ...command);
const property = async (name) => (await inside("systemctl", "show", "-P", name, "agent-spaces")).trim();
const run = runOver((...args) => inside("curl", ...args), "http://127.0.0.1:7900");

beforeAll(async () => {
  const mounts = [
    ["/usr", "/usr"],
    ["/etc/alternatives", "/etc/alternatives"],
    [process.execPath, "/opt/node"],
    [`${ROOT}deploy/systemd/agent-spaces.service`, UNIT],
    ...["dist", "node_modules", "package.json"].map((part) => [ROOT + part, `/opt/agent-spaces/${part}`]),
  ].map(([source, target]) => `--volume=${realpathSync(source)}:${target}:ro`);
  const rights = ["--cap-add=SYS_ADMIN", "--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined"];
  const rest = ["--cgroupns=private", "--tmpfs=/run", "--tmpfs=/usr/local/bin", "--env=container=docker"];
  const command = [process.env.TEST_IMAGE, "bash", "-ec", BOOT];
  await output("docker", "run", "--detach", "--name=systemd", ...mounts, ...rights, ...rest, ...command);
  await vi.waitFor(() => inside("systemctl", "is-active", "basic.target"), { timeout: 60_000, interval: 200 });
  // Bubblewrap needs /proc without Docker's covers. Only now, since systemd sets kernel parameters as it starts.
  await inside("sh", "-ec", "findmnt -rno TARGET | grep ^/proc/ | xargs umount");
});
afterAll(() => output("docker", "rm", "--force", "systemd"));

test("systemd finds no fault in the unit", async () => {
  expect(await inside("sh", "-c", `systemd-analyze verify ${UNIT} 2>&1`)).toBe("");
});

test("the hardened service runs code, stops cleanly, and comes back with its files when it is killed", async () => {
  onTestFailed(async () => console.error(await inside("cat", "/tmp/log")));
  await inside("systemctl", "start", "agent-spaces");
  const space = await run.inNewSpace();
  expect(await space("open('kept', 'w').write('yes')", "python")).toBe(3);

  await inside("kill", "-KILL", await property("MainPID"));
  await expect.poll(() => property("NRestarts")).toBe("1");
  await run.healthy();
  expect(await space("read_file('kept')")).toBe("yes");

  await inside("systemctl", "stop", "agent-spaces");
  expect([await property("Result"), await property("ExecMainStatus")]).toEqual(["success", "0"]);
});
