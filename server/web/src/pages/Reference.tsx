// The API's reference, drawn from its OpenAPI document.

import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import { get } from "../api/client";
import { useLoad } from "../lib/hooks";
import { href, setQuery, useRoute } from "../lib/router";
import { Input } from "../ui/inputs";
import { Await, Card, Empty, PageHead, Prose, Table } from "../ui/parts";

interface Schema {
  $ref?: string;
  type?: string | string[];
  format?: string;
  description?: string;
  enum?: string[];
  items?: Schema;
  oneOf?: Schema[];
  allOf?: Schema[];
  properties?: Record<string, Schema>;
}

type Content = Record<string, { schema?: Schema }>;

interface Operation {
  tags: string[];
  summary?: string;
  description?: string;
  parameters?: { name: string; in: string; description?: string; schema: Schema }[];
  requestBody?: { content: Content };
  responses: Record<string, { description: string; content?: Content }>;
}

interface OpenApi {
  tags: { name: string; description: string }[];
  paths: Record<string, Record<string, Operation>>;
  components: { schemas: Record<string, Schema> };
}

function Type({ schema }: { schema: Schema }): JSX.Element {
  const name = schema.$ref?.split("/").pop();
  const parts = schema.oneOf ?? schema.allOf;
  if (name) return <a href={href(["api"], { schema: name })}>{name}</a>;
  if (parts)
    return <>{parts.map((part, index) => [index > 0 && (schema.oneOf ? " or " : " and "), <Type schema={part} />])}</>;
  if (schema.items)
    return (
      <>
        list of <Type schema={schema.items} />
      </>
    );
  if (schema.enum) return <Prose text={schema.enum.map((word) => `\`${word}\``).join(", ")} />;
  const format = /^(uuid|date-time|binary)$/.test(schema.format ?? "") ? schema.format : undefined;
  return (
    <>
      {[schema.type ?? "JSON"]
        .flat()
        .map((type) => (type === "string" && format) || type)
        .join(" or ")}
    </>
  );
}

function Row({
  name,
  kind,
  text,
  children,
}: {
  name: string;
  kind?: string;
  text?: string;
  children: JSX.Element;
}): JSX.Element {
  return (
    <tr>
      <th scope="row">
        <code>{name}</code> <span class="muted">{kind}</span>
      </th>
      <td class="wraps">{children}</td>
      <td class="wraps">
        <Prose text={text} />
      </td>
    </tr>
  );
}

function Body({ content = {} }: { content?: Content }): JSX.Element {
  const describe = ([type, { schema }]: [string, Content[string]]) => (
    <>
      {schema && <Type schema={schema} />} <span class="muted">{type}</span>
    </>
  );
  return <>{Object.entries(content).map(describe)}</>;
}

function Route({ method, path, operation }: { method: string; path: string; operation: Operation }): JSX.Element {
  return (
    <details>
      <summary>
        <span class={`method ${method}`}>{method.toUpperCase()}</span> <code>{path}</code>
        <span class="muted">
          <Prose text={operation.summary} />
        </span>
      </summary>
      {operation.description && (
        <p class="body">
          <Prose text={operation.description} />
        </p>
      )}
      <Table label={`${method} ${path}`} heads={["Part", "Type", "Meaning"]}>
        {operation.parameters?.map((parameter) => (
          <Row name={parameter.name} kind={`in the ${parameter.in}`} text={parameter.description}>
            <Type schema={parameter.schema} />
          </Row>
        ))}
        {operation.requestBody && (
          <Row name="body">
            <Body content={operation.requestBody.content} />
          </Row>
        )}
        {Object.entries(operation.responses).map(([status, { description, content }]) => (
          <Row name={status} kind="answer" text={description}>
            <Body content={content} />
          </Row>
        ))}
      </Table>
    </details>
  );
}

function Definition({ name, schema, isOpen }: { name: string; schema: Schema; isOpen: boolean }): JSX.Element {
  const members = [schema, ...(schema.allOf ?? [])].flatMap((part) => Object.entries(part.properties ?? {}));
  return (
    <details id={`schema-${name}`} open={isOpen}>
      <summary>
        <code>{name}</code>
        <span class="muted">
          <Prose text={schema.description} />
        </span>
      </summary>
      {!schema.properties && (
        <p class="body">
          <Type schema={schema} />
        </p>
      )}
      {members.length > 0 && (
        <Table label={name} heads={["Member", "Type", "Meaning"]}>
          {members.map(([member, type]) => (
            <Row name={member} text={type.description ?? type.oneOf?.find((part) => part.description)?.description}>
              <Type schema={type} />
            </Row>
          ))}
        </Table>
      )}
    </details>
  );
}

function Contents({ api }: { api: OpenApi }): JSX.Element {
  const { search = "", schema: wanted } = useRoute().query;
  useEffect(
    () => document.querySelector<HTMLElement>(`#schema-${CSS.escape(wanted ?? "")} summary`)?.focus(),
    [wanted],
  );
  const matches = (text: string) => text.toLowerCase().includes(search.toLowerCase());
  const routes = Object.entries(api.paths)
    .flatMap(([path, methods]) => Object.entries(methods).map(([method, operation]) => ({ method, path, operation })))
    .filter(({ method, path, operation }) => matches(`${method} ${path} ${operation.summary}`));
  const schemas = Object.entries(api.components.schemas).filter(([name]) => matches(name));
  if (!routes.length && !schemas.length)
    return <Empty title="Nothing matches">Try a part of a path, such as “fields”.</Empty>;
  return (
    <div class="reference stack">
      {api.tags.map(({ name, description }) => {
        const own = routes.filter((route) => route.operation.tags.includes(name));
        const items = own.map((route) => <Route key={route.method + route.path} {...route} />);
        return own.length > 0 && <Card title={description}>{items}</Card>;
      })}
      {schemas.length > 0 && (
        <Card title="Schemas">
          {schemas.map(([name, schema]) => (
            <Definition key={name} name={name} schema={schema} isOpen={name === wanted} />
          ))}
        </Card>
      )}
    </div>
  );
}

export function Reference(): JSX.Element {
  const { search = "" } = useRoute().query;
  const api = useLoad("api", (signal) => get<OpenApi>("openapi.json", signal));
  const about = <Prose text="The dashboard uses nothing else. Send `Authorization: Bearer TOKEN` with each request." />;
  return (
    <>
      <PageHead title="API reference" about={<p>{about}</p>}>
        <Input
          inline
          label="Search"
          type="search"
          value={search}
          onValue={(search) => setQuery({ search, schema: null })}
        />
        <a class="button" href="openapi.json">
          openapi.json
        </a>
      </PageHead>
      <Await loaded={api}>{(api) => <Contents api={api} />}</Await>
    </>
  );
}
