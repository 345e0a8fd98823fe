/** Strokes on a grid of 20 by 20. */
const PATHS = {
  overview: "M3 17h14M5.5 14V9M10 14V4M14.5 14V7",
  spaces: "M10 2.5l6.5 3.7v7.6L10 17.5l-6.5-3.7V6.2zM3.5 6.2L10 10l6.5-3.8M10 10v7.5",
  approvals: "M10 2.5l6 2v5c0 3.8-2.4 6.4-6 8-3.6-1.6-6-4.2-6-8v-5zM7.4 9.8l1.9 1.9 3.4-3.6",
  catalog: "M3.5 3.5h5v5h-5zM11.5 3.5h5v5h-5zM3.5 11.5h5v5h-5zM11.5 11.5h5v5h-5z",
  skills: "M11 2.5L4 11.5h5.2L9 17.5l7-9h-5.2z",
  playground: "M4 5.5L8.5 10 4 14.5M10.5 15H16",
  leave: "M8 3.5H4v13h4M12.5 6.5L16 10l-3.5 3.5M8 10h8",
  search: "M14 9A5 5 0 1 1 4 9a5 5 0 0 1 10 0zM12.7 12.7L17 17",
  folder: "M2.5 4.5h5l2 2h8v9h-15z",
  file: "M5 2.5h6.5L15 6v11.5H5zM11.5 2.5V6H15",
  moon: "M16.5 11.5a6.8 6.8 0 1 1-8-8 5.7 5.7 0 0 0 8 8z",
  warning: "M10 3l7.5 13.5h-15zM10 8.5v3.5M10 14.2v.1",
  play: "M6 4l10 6-10 6z",
};

export type IconName = keyof typeof PATHS;

export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
    <path d={PATHS[name]} />
  </svg>
);
