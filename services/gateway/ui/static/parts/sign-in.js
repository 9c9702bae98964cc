// Whose token the pages use.

import { call, Failure, keepToken, token } from "../core/api.js";
import { h } from "../core/dom.js";
import { redraw, retain } from "../core/live.js";
import { read } from "../core/read.js";
import { capital, relative } from "../core/words.js";
import { ask } from "./dialog.js";
import { bound, button, field } from "./fields.js";
import { facts, heading, notice } from "./layout.js";

/** Keeps it only if the cluster knows it. @param {string} text */
async function signIn(text) {
  const secret = text.trim();
  const own = await call("AclService/GetAclToken", {}, { secret });
  keepToken(secret);
  return `Signed in as ${own.token.name || "a token with no name"}`;
}

/** @param {{ secret: string }} form */
function secretField(form) {
  const input = h("input", { ...bound(form, "secret"), type: "password", required: true });
  return field("Token", input, "Its secret is kept in this browser until you sign out.");
}

/** In place of any page, when the cluster shows nothing without a better token. @param {Failure} refusal */
export function signInPage(refusal) {
  const form = retain(["sign in"], () => ({ secret: "", error: "" }));
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    await signIn(form.secret).catch((error) => {
      form.error = Failure.of(error).message;
    });
    redraw();
  };
  const error = form.error || (token() && refusal.message);
  return h(
    "form.panel.sign-in",
    { onsubmit },
    heading("Sign in", { about: ["This cluster needs an ACL token."] }),
    secretField(form),
    error && notice("bad", capital(error)),
    h("button.button.primary", "Sign in"),
  );
}

/** Nothing, in a cluster that has no ACLs. */
export function account() {
  const { value, error } = read("AclService/GetAclToken", {}, { every: 60_000, optional: true });
  if (value) return button(value.token.name || "Token", () => offerSignOut(value.token));
  if (error?.status !== 403) return undefined;
  return button("Sign in", () => {
    const form = { secret: "" };
    ask({ title: "Sign in", verb: "Sign in", body: () => secretField(form), act: () => signIn(form.secret) });
  });
}

/** @param {api.AclToken} own */
function offerSignOut(own) {
  ask({
    title: "Your token",
    verb: "Sign out",
    body: () =>
      facts([
        ["Name", own.name],
        ["Allows", own.management ? "Everything: it is a management token" : own.policies.join(", ")],
        ["Expires", relative(own.expireTime) ?? "Never"],
      ]),
    act: async () => {
      keepToken("");
      return "Signed out";
    },
  });
}
