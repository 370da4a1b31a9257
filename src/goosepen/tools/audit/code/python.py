"""Lowers Python."""

import unicodedata

from tree_sitter import Node as Syntax

from goosepen.tools.audit.code.form import (
    NOTHING,
    Assign,
    Call,
    Class,
    Const,
    Function,
    If,
    Import,
    Items,
    Jump,
    Loop,
    Member,
    Name,
    Node,
    Op,
    Parameter,
    Table,
    Try,
    last_name,
)
from goosepen.tools.audit.code.lowering import Lowering, parts, unescape

_NEGATED = {"!=": "==", "is not": "==", "not in": "in"}


class Python(Lowering):
    def module(self, root: Syntax) -> Function:
        self._outer: set[tuple[Function, str]] = set()  # declared global or nonlocal
        self.function.body = self.each(root)
        return self.function

    def _name(self, syntax: Syntax | None) -> str:
        text = self.text(syntax)
        return text if text.isascii() else unicodedata.normalize("NFKC", text)

    def _declare(self, target: Node) -> Node:
        if isinstance(target, Name) and (self.function, target.id) not in self._outer:
            self.function.variables.add(target.id)
        elif isinstance(target, Items | Op):
            for part in target.items if isinstance(target, Items) else target.operands:
                self._declare(part)
        return target

    def _assign(self, target: Node, value: Node) -> Node:
        return Assign(self._declare(target), value)

    def _block(self, syntax: Syntax, name: str = "body") -> list[Node]:
        return self.each(syntax.child_by_field_name(name))

    # Values

    def on_identifier(self, syntax: Syntax) -> Node:
        return Name(self._name(syntax))

    def on_none(self, syntax: Syntax) -> Node:
        return Const(None)

    def on_string(self, syntax: Syntax) -> Node:
        prefix = self.text(syntax.child(0)).lower()
        pieces: list[Node] = []
        for part in syntax.named_children:
            if part.type == "interpolation":
                pieces.append(self.field(part, "expression"))
            elif part.type == "string_content":
                text = self.text(part) if "r" in prefix else unescape(self.text(part), True)
                if "f" in prefix:
                    text = text.replace("{{", "{").replace("}}", "}")
                pieces.append(Const(text, syntax.start_byte))
        return _joined(pieces, syntax.start_byte)

    def on_concatenated_string(self, syntax: Syntax) -> Node:
        return _joined(self.each(syntax), syntax.start_byte)

    def on_attribute(self, syntax: Syntax) -> Node:
        name = syntax.child_by_field_name("attribute") or syntax
        return self.member(self.field(syntax, "object"), self._name(name), name.start_byte)

    def on_subscript(self, syntax: Syntax) -> Node:
        owner = self.field(syntax, "value")
        keys = [self.lower(key) for key in syntax.children_by_field_name("subscript")]
        if len(keys) == 1 and isinstance(keys[0], Op) and keys[0].op == "slice":
            return Op("slice", [owner, *keys[0].operands], syntax.end_byte)
        keys = [Items(k.operands) if isinstance(k, Op) and k.op == "slice" else k for k in keys]
        return Member(owner, keys[0] if len(keys) == 1 else Items(keys), syntax.start_byte)

    def on_slice(self, syntax: Syntax) -> Node:
        """The first operand is its start, unless it stands among several keys."""
        start = [Const(0)] if self.text(syntax.child(0)) == ":" else []
        return Op("slice", [*start, *self.each(syntax)])

    def on_generic_type(self, syntax: Syntax) -> Node:
        owner, *rest = parts(syntax)
        keys = self.each(rest[0]) if rest else []
        return Member(self.lower(owner), keys[0] if len(keys) == 1 else Items(keys))

    def on_union_type(self, syntax: Syntax) -> Node:
        return Op("|", self.each(syntax))

    def on_call(self, syntax: Syntax) -> Node:
        callee = self.field(syntax, "function")
        self.function.words.add(last_name(callee))
        given = syntax.child_by_field_name("arguments")
        arguments, keywords = [], []
        for part in [given] if given and given.type == "generator_expression" else parts(given):
            if part.type == "keyword_argument":
                name = self._name(part.child_by_field_name("name"))
                keywords.append((name, self.field(part, "value")))
            elif part.type == "dictionary_splat":
                keywords.append(("", self.first(part)))
            else:
                arguments.append(self.lower(part))
        if last_name(callee) in ("__import__", "import_module") and len(arguments) == 1:
            if isinstance(arguments[0], Const):
                return Import(str(arguments[0].value))
        if isinstance(callee, Name) and callee.id == "getattr" and len(arguments) > 1:
            member = Member(arguments[0], arguments[1], syntax.start_byte)
            return Op("??", [member, arguments[2]]) if arguments[2:] else member
        return Call(callee, arguments, keywords, self.call_start(syntax, callee))

    def on_list(self, syntax: Syntax) -> Node:
        return Items(self.each(syntax))

    on_tuple = on_set = on_expression_list = on_list
    on_pattern_list = on_tuple_pattern = on_list_pattern = on_list

    def on_list_splat(self, syntax: Syntax) -> Node:
        return Op("...", [self.first(syntax)])

    on_list_splat_pattern = on_list_splat

    def on_dictionary(self, syntax: Syntax) -> Node:
        pairs = [
            (self.field(part, "key"), self.field(part, "value"))
            if part.type == "pair"
            else (None, self.first(part))
            for part in parts(syntax)
        ]
        return Table(pairs, syntax.start_byte)

    def on_pair(self, syntax: Syntax) -> Node:
        return Items([self.field(syntax, "key"), self.field(syntax, "value")])

    def on_list_comprehension(self, syntax: Syntax) -> Node:
        node: Node = Jump("yield", self.field(syntax, "body"))
        for clause in reversed(parts(syntax)[1:]):
            if clause.type == "for_in_clause":
                target = self._declare(self.field(clause, "left"))
                node = Loop(target, self.field(clause, "right"), [node])
            else:
                node = If(self.first(clause), [node])
        return node

    on_set_comprehension = on_generator_expression = on_list_comprehension

    def on_dictionary_comprehension(self, syntax: Syntax) -> Node:
        return Call(Name("dict"), [self.on_list_comprehension(syntax)], (), syntax.start_byte)

    def on_binary_operator(self, syntax: Syntax) -> Node:
        op = self.text(syntax.child_by_field_name("operator")).removesuffix("=")
        operands = [self.field(syntax, "left"), self.field(syntax, "right")]
        known = op in ("+", "/", "%", "|", "and", "or")
        return Op(op if known else "other", operands, syntax.start_byte)

    on_boolean_operator = on_binary_operator

    def on_unary_operator(self, syntax: Syntax) -> Node:
        operand = self.field(syntax, "argument")
        if isinstance(operand, Const) and isinstance(operand.value, int):
            return Const(-operand.value) if self.text(syntax.child(0)) == "-" else operand
        return Op("other", [operand])

    def on_not_operator(self, syntax: Syntax) -> Node:
        return Op("not", [self.field(syntax, "argument")])

    def on_comparison_operator(self, syntax: Syntax) -> Node:
        operands = self.each(syntax)
        op = " ".join(self.text(syntax.child_by_field_name("operators")).split())
        plain = "==" if op == "is" else _NEGATED.get(op, op)
        if len(operands) != 2 or plain not in ("==", "in"):
            return Op("other", operands)
        node = Op(plain, operands, syntax.start_byte)
        return Op("not", [node]) if op in _NEGATED else node

    def on_conditional_expression(self, syntax: Syntax) -> Node:
        yes, test, no, *_ = *self.each(syntax), NOTHING, NOTHING, NOTHING
        return Op("if", [test, yes, no])

    def on_named_expression(self, syntax: Syntax) -> Node:
        return self._assign(self.field(syntax, "name"), self.field(syntax, "value"))

    def on_assignment(self, syntax: Syntax) -> Node:
        value = self.optional(syntax, "right")
        return self._assign(self.field(syntax, "left"), value) if value else NOTHING

    def on_augmented_assignment(self, syntax: Syntax) -> Node:
        return self._assign(self.field(syntax, "left"), self.on_binary_operator(syntax))

    def on_as_pattern(self, syntax: Syntax) -> Node:
        alias = syntax.child_by_field_name("alias")
        return self._assign(self.first(alias), self.first(syntax)) if alias else self.first(syntax)

    def on_expression_statement(self, syntax: Syntax) -> Node:
        nodes = self.each(syntax)
        return nodes[0] if len(nodes) == 1 else Op("last", nodes)

    on_block = on_expression_statement
    on_await = on_parenthesized_expression = on_type = on_decorator = Lowering.first
    on_integer = on_float = Lowering.number

    # Definitions

    def _function(self, syntax: Syntax, decorators: list[Node]) -> Function:
        name = self._name(syntax.child_by_field_name("name"))
        function = Function(name, syntax.start_byte, decorators=decorators)
        marks = {last_name(decorator) for decorator in decorators}
        self.function.words |= marks
        if marks & {"property", "cached_property"}:
            function.kind = "getter"
        elif "staticmethod" in marks:
            function.kind = "static"
        elif "classmethod" in marks:
            function.kind = "classmethod"
        with self.inside(function):
            listed = parts(syntax.child_by_field_name("parameters"))
            function.parameters = [self._parameter(p) for p in listed if "separator" not in p.type]
            if syntax.type == "lambda":
                function.body = [Jump("return", self.field(syntax, "body"))]
            else:
                function.body = self._block(syntax)
        if function.body and isinstance(function.body[0], Const):
            function.doc = function.body[0]
        return function

    def _parameter(self, syntax: Syntax) -> Parameter:
        name = syntax.child_by_field_name("name") or syntax
        if syntax.type == "typed_parameter":
            name = parts(syntax)[0]
        text = self._name(name)
        return Parameter(
            self._declare(Name(text.lstrip("* "))),
            syntax.start_byte,
            self.optional(syntax, "value"),
            self.optional(syntax, "type"),
            "**" if text.startswith("**") else "*" if text.startswith("*") else "",
        )

    def on_lambda(self, syntax: Syntax) -> Node:
        return self._function(syntax, [])

    def _definition(self, syntax: Syntax) -> tuple[Function | Class, list[Node]]:
        """The function or class, and what else of it must be evaluated."""
        decorators = [self.lower(part) for part in parts(syntax) if part.type == "decorator"]
        syntax = syntax.child_by_field_name("definition") or syntax
        if syntax.type != "class_definition":
            return self._function(syntax, decorators), []
        methods, fields, rest = [], [], decorators
        for part in parts(syntax.child_by_field_name("body")):
            inner = parts(part)[0] if part.type == "expression_statement" else part
            if part.type.endswith("_definition"):
                member, more = self._definition(part)
                rest += more
                if isinstance(member, Function):
                    methods.append(member)
                else:
                    fields.append(Parameter(Name(member.name), part.start_byte, member))
            elif inner.type == "assignment":
                value, annotation = self.optional(inner, "right"), self.optional(inner, "type")
                target = self.field(inner, "left")
                fields.append(Parameter(target, inner.start_byte, value, annotation))
            else:
                rest.append(self.lower(part))
        name = self._name(syntax.child_by_field_name("name"))
        return Class(name, self._block(syntax, "superclasses"), methods, fields), rest

    def on_function_definition(self, syntax: Syntax) -> Node:
        defined, rest = self._definition(syntax)
        node = self._assign(Name(defined.name), defined)
        return Op("last", [*rest, node]) if rest else node

    on_class_definition = on_decorated_definition = on_function_definition

    def on_import_statement(self, syntax: Syntax) -> Node:
        origin = self._name(syntax.child_by_field_name("module_name"))
        nodes: list[Node] = []
        for part in syntax.children_by_field_name("name"):
            name = self._name(part.child_by_field_name("name") or part)
            alias = self._name(part.child_by_field_name("alias"))
            if origin:
                value: Node = Member(Import(origin), Const(name), part.start_byte)
            else:
                name = name if alias else name.partition(".")[0]
                value = Import(name)
            nodes.append(self._assign(Name(alias or name), value))
        if any(part.type == "wildcard_import" for part in syntax.children):
            nodes.append(Assign(Name("*"), Import(origin)))
        return Op("last", nodes)

    on_import_from_statement = on_import_statement

    def on_global_statement(self, syntax: Syntax) -> Node:
        self._outer.update((self.function, self._name(part)) for part in parts(syntax))
        return NOTHING

    on_nonlocal_statement = on_global_statement

    # Control

    def on_if_statement(self, syntax: Syntax) -> Node:
        first = last = If(self.field(syntax, "condition"), self._block(syntax, "consequence"))
        for clause in syntax.children_by_field_name("alternative"):
            if clause.type == "else_clause":
                last.no = self._block(clause)
            else:
                arm = If(self.field(clause, "condition"), self._block(clause, "consequence"))
                last.no, last = [arm], arm
        return first

    def on_match_statement(self, syntax: Syntax) -> Node:
        subject = Name(f"#{syntax.start_byte}")
        rest: list[Node] = []
        for case in reversed(parts(syntax.child_by_field_name("body"))):
            pattern = next(iter(parts(case)), case)
            body = self._block(case, "consequence")
            if guard := case.child_by_field_name("guard"):
                body = [If(self.first(guard), body)]
            if self.text(pattern).isidentifier() and not guard:
                rest = [self._assign(Name(self._name(pattern)), subject), *body]
            else:
                rest = [If(Op("==", [subject, self.first(pattern)]), body, rest)]
        return Op("last", [self._assign(subject, self.field(syntax, "subject")), *rest])

    def on_for_statement(self, syntax: Syntax) -> Node:
        target = self._declare(self.field(syntax, "left"))
        otherwise = self.optional(syntax, "alternative")
        return Loop(target, self.field(syntax, "right"), self._block(syntax), otherwise)

    def on_while_statement(self, syntax: Syntax) -> Node:
        body = If(self.field(syntax, "condition"), self._block(syntax))
        return Loop(None, NOTHING, [body, self.field(syntax, "alternative")])

    def on_try_statement(self, syntax: Syntax) -> Node:
        body, handlers, final = self._block(syntax), [], []
        for clause in parts(syntax)[1:]:
            if clause.type == "else_clause":
                body += self._block(clause)
            elif clause.type == "finally_clause":
                final = self.each(clause)
            else:
                handlers.append(self.each(clause))
        return Try(body, handlers, final)

    def on_return_statement(self, syntax: Syntax) -> Node:
        return Jump("return", self.first(syntax) if parts(syntax) else None)

    def on_raise_statement(self, syntax: Syntax) -> Node:
        return Jump("raise", self.first(syntax))

    def on_assert_statement(self, syntax: Syntax) -> Node:
        test, *rest = self.each(syntax) or [NOTHING]
        return If(test, (), [*rest, Jump("raise")])

    def on_yield(self, syntax: Syntax) -> Node:
        value = self.first(syntax)
        several = any(part.type == "from" for part in syntax.children)
        return Jump("yield", Op("each", [value]) if several else value)

    def on_break_statement(self, syntax: Syntax) -> Node:
        return Jump("break")

    def on_continue_statement(self, syntax: Syntax) -> Node:
        return Jump("continue")


def _joined(pieces: list[Node], at: int) -> Node:
    texts = [str(piece.value) for piece in pieces if isinstance(piece, Const)]
    return Const("".join(texts), at) if len(texts) == len(pieces) else Op("text", pieces, at)
