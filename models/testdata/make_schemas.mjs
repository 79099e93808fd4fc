// Writes what zod 4 and zod 3 emit for some ordinary types: node make_schemas.mjs > schemas/zod.json
import * as z4 from "zod/v4";
import * as z3 from "zod/v3";
import { zodToJsonSchema } from "zod-to-json-schema";

function typesOf(z) {
  const section = z.object({ title: z.string(), parts: z.array(z.lazy(() => section)) });
  const boat = z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("ferry"), cars: z.number().int() }),
    z.object({ kind: z.literal("trawler"), nets: z.array(z.string()).min(1) }),
  ]);
  return {
    Forecast: z.object({
      city: z.string().min(1).describe("A city's name"),
      unit: z.enum(["celsius", "fahrenheit"]).default("celsius"),
      days: z.number().int().positive().max(14).optional(),
      note: z.string().nullable(),
    }),
    Harbour: z.object({ boats: z.array(boat) }),
    Contact: z.object({ email: z.string().email(), site: z.string().url(), id: z.string().uuid() }),
    Times: z.object({ start: z.string().datetime(), day: z.string().date(), length: z.string().duration() }),
    Book: z.object({ root: section }),
    Counts: z.object({ free: z.record(z.string(), z.number()), byUnit: z.record(z.enum(["a", "b"]), z.boolean()) }),
    Route: z.object({
      start: z.tuple([z.number(), z.number()]),
      code: z.string().regex(/^[A-Z]{3}-\d+$/),
      path: z.string().startsWith("/").endsWith(".txt"),
      data: z.string().base64(),
      any: z.unknown(),
    }),
  };
}

const all = {};
for (const [name, type] of Object.entries(typesOf(z4))) {
  all[`${name} 4`] = z4.toJSONSchema(type);
}
for (const [name, type] of Object.entries(typesOf(z3))) {
  all[`${name} 3`] = zodToJsonSchema(type, name);
}
all["Book 4, draft 7"] = z4.toJSONSchema(typesOf(z4).Book, { target: "draft-7" });
all["Forecast 3, OpenAPI"] = zodToJsonSchema(typesOf(z3).Forecast, { target: "openApi3" });
all["Both 3"] = zodToJsonSchema(z3.intersection(z3.object({ a: z3.string() }), z3.object({ b: z3.number() })));
all["Host 4"] = z4.toJSONSchema(z4.object({ name: z4.hostname(), address: z4.ipv6(), token: z4.jwt() }));
console.log(JSON.stringify(all, null, 1));
