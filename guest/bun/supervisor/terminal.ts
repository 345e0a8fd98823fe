import type { TerminalSize } from "../../../src/protocol/messages.ts";
import { CLOEXEC, cString, libc, NONBLOCK } from "../libc.ts";

const [O_RDWR, O_NOCTTY] = [2, 0o400];
const F_DUPFD_CLOEXEC = 1030;
const [TCGETS, TCSETS, TIOCSWINSZ, TIOCGPTN, TIOCSPTLCK] = [0x5401, 0x5402, 0x5414, 0x80045430, 0x40045431];
const IUTF8 = 0o40000;

export function resize(fd: number, { cols, rows }: TerminalSize): void {
  libc.ioctl(fd, TIOCSWINSZ, Uint16Array.of(rows, cols, 0, 0));
}

/**
 * Gives our ends for input and output, or none. The process opens its own end as the leader of a new session,
 * which makes that its controlling terminal.
 */
export function openTerminal(actions: Buffer, size: TerminalSize): number[] {
  const fd = libc.open(cString("/dev/ptmx"), O_RDWR | O_NOCTTY | CLOEXEC | NONBLOCK);
  if (fd < 0) return [];
  const [number, modes] = [new Int32Array(1), new Int32Array(16)];
  libc.ioctl(fd, TIOCSPTLCK, number);
  libc.ioctl(fd, TIOCGPTN, number);
  // So that backspace takes a whole character.
  libc.ioctl(fd, TCGETS, modes);
  modes[0] = (modes[0] ?? 0) | IUTF8;
  libc.ioctl(fd, TCSETS, modes);
  resize(fd, size);
  libc.actionsOpen(actions, 0, cString(`/dev/pts/${number[0]}`), O_RDWR, 0);
  for (const target of [1, 2]) libc.actionsDup2(actions, 0, target);
  return [fd, libc.fcntl(fd, F_DUPFD_CLOEXEC, 0)].filter((end) => end >= 0);
}
