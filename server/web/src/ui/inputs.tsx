import type { InputHTMLAttributes, JSX } from "preact";

interface Labelled {
  label: string;
  /** Puts the label beside the input, for a toolbar. */
  inline?: boolean;
  value: string;
  onValue(value: string): void;
}

type InputProps = Labelled & InputHTMLAttributes<HTMLInputElement>;

export function Input({ label, inline, onValue, ...rest }: InputProps): JSX.Element {
  return (
    <label class={inline ? "inline" : "stacked"}>
      <span>{label}</span>
      <input spellcheck={false} autocomplete="off" onInput={(event) => onValue(event.currentTarget.value)} {...rest} />
    </label>
  );
}

/** An option is a value, or a value and its text. */
type Option = string | readonly [string, string];

export function Select({
  label,
  inline,
  value,
  options,
  onValue,
}: Labelled & { options: readonly Option[] }): JSX.Element {
  return (
    <label class={inline ? "inline" : "stacked"}>
      <span>{label}</span>
      <select value={value} onChange={(event) => onValue(event.currentTarget.value)}>
        {options.map((option) => {
          const [key, text] = typeof option === "string" ? [option, option] : option;
          return (
            <option key={key} value={key}>
              {text}
            </option>
          );
        })}
      </select>
    </label>
  );
}

interface CheckProps {
  label: string;
  checked: boolean;
  onValue(checked: boolean): void;
}

export function Check({ label, checked, onValue }: CheckProps): JSX.Element {
  return (
    <label class="inline">
      <input type="checkbox" checked={checked} onChange={(event) => onValue(event.currentTarget.checked)} />
      <span>{label}</span>
    </label>
  );
}

interface SliderProps {
  label: string;
  value: number;
  max: number;
  text: string;
  onValue(value: number): void;
}

export function Slider({ label, value, max, text, onValue }: SliderProps): JSX.Element {
  return (
    <label class="inline slider">
      <span>{label}</span>
      <input
        type="range"
        max={max}
        value={value}
        aria-label={label}
        aria-valuetext={text}
        onInput={(event) => onValue(event.currentTarget.valueAsNumber)}
      />
      <span class="figure">{text}</span>
    </label>
  );
}

export function onSubmit(act: () => void): (event: Event) => void {
  return (event) => {
    event.preventDefault();
    act();
  };
}
