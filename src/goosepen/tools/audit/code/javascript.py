"""Lowers JavaScript, TypeScript and TSX. Types are dropped: nothing checks them at run time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tree_sitter import Node as Syntax

from goosepen.tools.audit.code import bundlers
from goosepen.tools.audit.code.form import (
    NOTHING,
    THIS,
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
    Regex,
    Table,
    Try,
    last_name,
)
from goosepen.tools.audit.code.lowering import Lowering, parts, unescape

_OPERATORS = {"&&": "and", "||": "or", "??": "??", "+": "+", "in": "in", "==": "==", "===": "=="}
_HOISTED = ("function_declaration", "generator_function_declaration", "import_statement")
_EXPORTS = Name("exports")


class Expressions(Lowering):
    def __init__(self, source: bytes, deadline: float) -> None:
        super().__init__(source, deadline)
        self.names: dict[str, Name] = {}  # what each name in scope stands for

    def on_identifier(self, syntax: Syntax) -> Node:
        text = self.source[syntax.start_byte : syntax.end_byte].decode(errors="replace")
        return self.names.get(text) or Name(unescape(text, False))

    on_shorthand_property_identifier = on_shorthand_property_identifier_pattern = on_identifier
    on_type_identifier = on_this = on_super = on_identifier

    def on_null(self, syntax: Syntax) -> Node:
        return Const(None)

    on_undefined = on_null

    def on_string(self, syntax: Syntax) -> Node:
        start = syntax.start_byte
        return Const(unescape(self.between(start + 1, syntax.end_byte - 1), False), start)

    def on_template_string(self, syntax: Syntax) -> Node:
        pieces: list[Node] = []
        start = syntax.start_byte + 1
        for part in syntax.named_children:
            if part.type == "template_substitution":
                text = unescape(self.between(start, part.start_byte), False)
                pieces += Const(text, start), self.first(part)
                start = part.end_byte
        last = Const(unescape(self.between(start, syntax.end_byte - 1), False), start)
        return Op("text", [*pieces, last], syntax.start_byte) if pieces else last

    def on_regex(self, syntax: Syntax) -> Node:
        part = syntax.child_by_field_name
        return Regex(self.text(part("pattern")), self.text(part("flags")))

    def on_member_expression(self, syntax: Syntax) -> Node:
        name = syntax.child_by_field_name("property") or syntax
        return self.member(self.field(syntax, "object"), self.text(name), name.start_byte)

    def on_subscript_expression(self, syntax: Syntax) -> Node:
        return Member(self.field(syntax, "object"), self.field(syntax, "index"), syntax.start_byte)

    def on_call_expression(self, syntax: Syntax) -> Node:
        function = syntax.child_by_field_name("function")
        callee = Name("import") if function and function.type == "import" else self.lower(function)
        if isinstance(callee, Op) and callee.op == "last" and len(callee.operands) == 2:
            if isinstance(callee.operands[0], Const):  # (0, module.function)(...)
                callee = callee.operands[1]
        self.function.words.add(last_name(callee))
        given = syntax.child_by_field_name("arguments")
        at = self.call_start(syntax, callee)
        if given and given.type == "template_string":  # the tag is given the parts, not the text
            return Call(callee, [Op("other", [self.lower(given)])], (), at)
        return bundlers.plain(Call(callee, self.each(given), (), at))

    def on_new_expression(self, syntax: Syntax) -> Node:
        callee = self.field(syntax, "constructor")
        self.function.words.add(last_name(callee))
        arguments = self.each(syntax.child_by_field_name("arguments"))
        return Call(callee, arguments, (), syntax.start_byte, new=True)

    def on_array(self, syntax: Syntax) -> Node:
        items: list[Node] = []
        previous = ""
        for part in syntax.children:
            if part.type == "," and previous in ("[", ","):
                items.append(NOTHING)
            elif part.is_named and part.type != "comment":
                items.append(self.lower(part))
            previous = part.type
        return Items(items)

    on_array_pattern = on_array

    def on_spread_element(self, syntax: Syntax) -> Node:
        return Op("...", [self.first(syntax)])

    on_rest_pattern = on_spread_element

    def key(self, syntax: Syntax | None) -> Node:
        if syntax and syntax.type in ("string", "number", "computed_property_name"):
            return self.lower(syntax)
        return Const(self.text(syntax), syntax.start_byte if syntax else 0)

    def on_object(self, syntax: Syntax) -> Node:
        pairs: list[tuple[Node | None, Node]] = []
        for part in parts(syntax):
            kind, field = part.type, part.child_by_field_name
            if kind in ("pair", "pair_pattern"):
                pairs.append((self.key(field("key")), self.field(part, "value")))
            elif kind in ("spread_element", "rest_pattern"):
                pairs.append((None, self.first(part)))
            else:
                pairs.append((self.key(field("name") or field("left") or part), self.lower(part)))
        return Table(pairs, syntax.start_byte)

    on_object_pattern = on_object

    def on_assignment_pattern(self, syntax: Syntax) -> Node:
        return Op("default", [self.field(syntax, "left"), self.field(syntax, "right")])

    on_object_assignment_pattern = on_assignment_pattern

    def _binary(self, op: str, syntax: Syntax) -> Node:
        left, right = self.field(syntax, "left"), self.field(syntax, "right")
        if op in ("!=", "!=="):
            return Op("not", [Op("==", [left, right], syntax.start_byte)])
        return Op(_OPERATORS.get(op, "other"), [left, right], syntax.start_byte)

    def on_binary_expression(self, syntax: Syntax) -> Node:
        return self._binary(self.text(syntax.child_by_field_name("operator")), syntax)

    def on_augmented_assignment_expression(self, syntax: Syntax) -> Node:
        value = self._binary(self.text(syntax.child_by_field_name("operator"))[:-1], syntax)
        return Assign(self.field(syntax, "left"), value)

    def on_assignment_expression(self, syntax: Syntax) -> Node:
        return Assign(self.field(syntax, "left"), self.field(syntax, "right"))

    def on_unary_expression(self, syntax: Syntax) -> Node:
        op = self.text(syntax.child_by_field_name("operator"))
        operand = self.field(syntax, "argument")
        if isinstance(operand, Const) and op in ("!", "void"):
            return Const(not operand.value if op == "!" else None)
        if isinstance(operand, Const) and op == "-" and isinstance(operand.value, int):
            return Const(-operand.value)
        return Op({"!": "not", "typeof": op}.get(op, "other"), [operand])

    def on_ternary_expression(self, syntax: Syntax) -> Node:
        names = "condition", "consequence", "alternative"
        return Op("if", [self.field(syntax, name) for name in names])

    def on_sequence_expression(self, syntax: Syntax) -> Node:
        return Op("last", self.each(syntax))

    def on_type_assertion(self, syntax: Syntax) -> Node:
        return self.lower(parts(syntax)[-1])

    def on_yield_expression(self, syntax: Syntax) -> Node:
        return Jump("yield", self.first(syntax))

    def on_interface_declaration(self, syntax: Syntax) -> Node:
        return NOTHING

    on_type_alias_declaration = on_ambient_declaration = on_interface_declaration
    on_function_signature = on_type_arguments = on_interface_declaration
    on_parenthesized_expression = on_await_expression = on_expression_statement = Lowering.first
    on_as_expression = on_satisfies_expression = on_non_null_expression = Lowering.first
    on_computed_property_name = on_decorator = on_else_clause = Lowering.first
    on_number = Lowering.number


class JavaScript(Expressions):
    def module(self, root: Syntax) -> Function:
        self.function.body = self._statements(parts(root), rename=False)
        return self.function

    # Scopes

    def _bound(self, pattern: Syntax | None) -> list[str]:
        """The names that a pattern, a parameter or a declaration binds."""
        names, pending = [], [pattern]
        while pending:
            if (part := pending.pop()) is None:
                continue
            if part.type.endswith(("identifier", "identifier_pattern")):
                names.append(self.text(part))
            elif part.type == "pair_pattern":
                pending.append(part.child_by_field_name("value"))
            else:
                field = part.child_by_field_name
                inner = field("name") or field("left") or field("pattern")
                pending += [inner] if inner else parts(part)
        return names

    @contextmanager
    def _scope(self, names: Iterable[str], suffix: str = "") -> Iterator[None]:
        hidden = {name: self.names.get(name) for name in names}
        for name in hidden:
            self.names[name] = Name(unescape(name, False) + suffix)
            self.function.variables.add(self.names[name].id)
        yield
        for name, outer in hidden.items():
            self.names[name] = outer or Name(name)

    def _statements(self, statements: list[Syntax], rename: bool = True) -> list[Node]:
        names: list[str] = []
        hoisted: list[Syntax] = []
        others: list[Syntax] = []
        for statement in statements:
            inner = statement
            if statement.type == "export_statement":
                inner = statement.child_by_field_name("declaration") or statement
            kind = inner.type
            if kind.endswith("_declaration") and not (rename and kind == "variable_declaration"):
                names += self._bound(inner)
            (hoisted if kind in _HOISTED else others).append(statement)
        with self._scope(names, f"#{statements[0].start_byte}" if rename and names else ""):
            return [self.lower(statement) for statement in hoisted + others]

    def on_statement_block(self, syntax: Syntax) -> Node:
        return Op("last", self._statements(parts(syntax)))

    def on_lexical_declaration(self, syntax: Syntax) -> Node:
        nodes: list[Node] = []
        for part in parts(syntax):
            name = part.child_by_field_name("name")
            if syntax.type == "variable_declaration":
                for bound in self._bound(name):
                    self.function.variables.add(bound)
                    self.names[bound] = Name(bound)
            if value := self.optional(part, "value"):
                if isinstance(value, Function | Class) and not value.name:
                    value.name = self.text(name)
                nodes.append(Assign(self.lower(name), value))
        return nodes[0] if len(nodes) == 1 else Op("last", nodes)

    on_variable_declaration = on_using_declaration = on_lexical_declaration

    # Definitions

    def on_function_expression(self, syntax: Syntax) -> Function:
        field = syntax.child_by_field_name
        function = Function(self.text(field("name")), syntax.start_byte)
        if syntax.type == "arrow_function":
            function.kind = "arrow"
        elif syntax.type == "method_definition" and any(p.type == "get" for p in syntax.children):
            function.kind = "getter"
        single, body = field("parameter"), field("body")
        listed = [single] if single else parts(field("parameters"))
        with self.inside(function), self._scope(n for p in listed for n in self._bound(p)):
            function.parameters = [self._parameter(part) for part in listed]
            if body and body.type == "statement_block":
                function.body = self._statements(parts(body), rename=False)
            else:
                function.body = [Jump("return", self.lower(body))]
        kept: list[Node] = [  # constructor(private x)
            Assign(Member(Name(THIS), Const(parameter.name)), parameter.target)
            for part, parameter in zip(listed, function.parameters, strict=True)
            if function.name == "constructor"
            and any(p.type in ("accessibility_modifier", "readonly") for p in part.children)
        ]
        function.body = [*kept, *function.body]
        return function

    on_arrow_function = on_generator_function = on_method_definition = on_function_expression

    def _parameter(self, syntax: Syntax) -> Parameter:
        target = self.lower(syntax.child_by_field_name("pattern") or syntax)
        if isinstance(target, Op) and target.op == "default":
            return Parameter(target.operands[0], syntax.start_byte, target.operands[1])
        if isinstance(target, Op) and target.op == "...":
            return Parameter(target.operands[0], syntax.start_byte, rest="*")
        return Parameter(target, syntax.start_byte, self.optional(syntax, "value"))

    def on_function_declaration(self, syntax: Syntax) -> Node:
        return Assign(self.field(syntax, "name"), self.on_function_expression(syntax))

    on_generator_function_declaration = on_function_declaration

    def on_class(self, syntax: Syntax) -> Node:
        bases, methods, fields, decorators = [], [], [], []
        for heritage in parts(syntax):
            if heritage.type == "class_heritage":
                base = parts(heritage)[0]
                bases.append(self.lower(base.child_by_field_name("value") or base))
        for part in parts(syntax.child_by_field_name("body")):
            if part.type == "decorator":
                decorators.append(self.lower(part))
            elif part.type == "method_definition":
                methods.append(self.on_function_expression(part))
                own = [self.lower(one) for one in part.children_by_field_name("decorator")]
                methods[-1].decorators, decorators = decorators + own, []
            elif part.type.endswith("field_definition"):
                name = part.child_by_field_name("property") or part.child_by_field_name("name")
                value = self.optional(part, "value")
                fields.append(Parameter(Name(self.text(name)), part.start_byte, value))
            elif part.type == "class_static_block":
                fields.append(Parameter(Name("#"), part.start_byte, self.field(part, "body")))
        return Class(self.text(syntax.child_by_field_name("name")), bases, methods, fields)

    def on_class_declaration(self, syntax: Syntax) -> Node:
        return Assign(self.field(syntax, "name"), self.on_class(syntax))

    on_abstract_class_declaration = on_class_declaration

    def on_enum_declaration(self, syntax: Syntax) -> Node:
        pairs = [
            (self.key(part.child_by_field_name("name") or part), self.field(part, "value"))
            for part in parts(syntax.child_by_field_name("body"))
        ]
        return Assign(self.field(syntax, "name"), Table(pairs))

    def _origin(self, syntax: Syntax) -> Import:
        return Import(self.text(syntax.child_by_field_name("source"))[1:-1].removeprefix("node:"))

    def on_import_statement(self, syntax: Syntax) -> Node:
        origin, pending = self._origin(syntax), parts(syntax)
        nodes: list[Node] = [origin] if origin.module else []
        while pending:
            part, field = pending[-1], pending.pop().child_by_field_name
            value: Node
            if part.type == "import_specifier":
                name = field("alias") or field("name")
                value = Member(origin, self.key(field("name")), part.start_byte)
            elif part.type == "identifier":
                name, value = part, Member(origin, Const("default"), part.start_byte)
            elif part.type in ("namespace_import", "import_require_clause"):
                name, value = parts(part)[0], self._origin(part) if field("source") else origin
            else:
                pending += parts(part) if part.type in ("import_clause", "named_imports") else []
                continue
            self.function.variables.add(self.text(name))
            nodes.append(Assign(Name(self.text(name)), value))
        return Op("last", nodes)

    def on_export_statement(self, syntax: Syntax) -> Node:
        origin = self._origin(syntax)
        nodes: list[Node] = []
        exported: list[tuple[str, Node]] = []
        if declaration := syntax.child_by_field_name("declaration"):
            nodes.append(self.lower(declaration))
            default = any(part.type == "default" for part in syntax.children)
            exported = [("default" if default else n, Name(n)) for n in self._bound(declaration)]
        elif value := self.optional(syntax, "value"):
            exported = [("default", value)]
        for clause in parts(syntax):
            if clause.type == "namespace_export":
                exported.append((self.text(parts(clause)[0]), origin))
            for part in parts(clause) if clause.type == "export_clause" else ():
                name = self.text(part.child_by_field_name("name"))
                value = Member(origin, Const(name)) if origin.module else Name(name)
                exported.append((self.text(part.child_by_field_name("alias")) or name, value))
        if origin.module and not exported:
            return bundlers.export_all(origin)
        nodes += [Assign(Member(_EXPORTS, Const(name)), value) for name, value in exported]
        return Op("last", nodes)

    # Control

    def on_if_statement(self, syntax: Syntax) -> Node:
        test, yes = self.field(syntax, "condition"), self.field(syntax, "consequence")
        no = self.optional(syntax, "alternative")
        return If(test, [yes], [no] if no else ())

    def on_switch_statement(self, syntax: Syntax) -> Node:
        subject = Name(f"#{syntax.start_byte}")
        self.function.variables.add(subject.id)
        start = Assign(subject, self.field(syntax, "value"))
        cases = parts(syntax.child_by_field_name("body"))
        bodies = [case.children_by_field_name("body") for case in cases]
        declared = [part for body in bodies for part in body if part.type == "lexical_declaration"]
        arms: list[If] = []
        rest: list[Node] = []
        labels: list[Node] = []
        with self._scope([name for part in declared for name in self._bound(part)], subject.id):
            for case, statements in zip(cases, bodies, strict=True):
                body = [self.lower(part) for part in statements if part.type != "comment"]
                if case.type == "switch_default":
                    rest, labels = body, []
                    continue
                labels.append(self.field(case, "value"))
                if body:
                    test = Op("in", [subject, Items(labels)])
                    arms, labels = [*arms, If(test, body)], []
        for arm in reversed(arms):
            arm.no, rest = rest, [arm]
        return Loop(None, None, [start, *rest])

    def on_for_in_statement(self, syntax: Syntax) -> Node:
        over = self.field(syntax, "right")
        if self.text(syntax.child_by_field_name("operator")) == "in":
            over = Call(Member(Name("Object"), Const("keys")), [over], (), syntax.start_byte)
        left = syntax.child_by_field_name("left")
        names = self._bound(left) if syntax.child_by_field_name("kind") else []
        with self._scope(names, f"#{syntax.start_byte}"):
            return Loop(self.lower(left), over, [self.field(syntax, "body")])

    def on_for_statement(self, syntax: Syntax) -> Node:
        start = syntax.child_by_field_name("initializer")
        names = self._bound(start) if start and start.type == "lexical_declaration" else []
        with self._scope(names, f"#{syntax.start_byte}"):
            first = self.lower(start)
            body = [self.field(syntax, name) for name in ("condition", "body", "increment")]
            return Op("last", [first, Loop(None, NOTHING, body)])

    on_while_statement = on_do_statement = on_for_statement

    def on_labeled_statement(self, syntax: Syntax) -> Node:
        return Loop(None, None, [self.field(syntax, "body")])

    def on_try_statement(self, syntax: Syntax) -> Node:
        body, handlers = self.field(syntax, "body"), []
        if handler := syntax.child_by_field_name("handler"):
            names = self._bound(handler.child_by_field_name("parameter"))
            with self._scope(names, f"#{handler.start_byte}"):
                handlers.append([self.field(handler, "body")])
        return Try([body], handlers, self.each(syntax.child_by_field_name("finalizer")))

    def on_return_statement(self, syntax: Syntax) -> Node:
        return Jump("return", self.first(syntax) if parts(syntax) else None)

    def on_throw_statement(self, syntax: Syntax) -> Node:
        return Jump("raise", self.first(syntax))

    def on_break_statement(self, syntax: Syntax) -> Node:
        return Jump("break")

    def on_continue_statement(self, syntax: Syntax) -> Node:
        return Jump("continue")
