import { defineConfig } from "vite";

// `npm run dev` serves the pages itself, and passes the API on to a running service.
const service = process.env.HALOCLINE_URL ?? "http://127.0.0.1:8080";

export default defineConfig({
  base: "./",
  build: { target: "es2022", assetsInlineLimit: 0, reportCompressedSize: false, chunkSizeWarningLimit: 1000 },
  server: {
    fs: { allow: [".", "../../examples"] },
    proxy: { "/v1": service, "/healthz": service, "/openapi.json": service },
  },
});
