"""What the analysis needs to know of each language's tree-sitter grammar."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Language:
    module: str
    keywords: frozenset[str]
    roles: dict[str, str]  # by type of node; flow.py has a method for each role
    wrappers: tuple[str, ...]  # what a fragment may need around it to parse, by preference


def _language(module: str, keywords: str, wrappers: tuple[str, ...], extra_roles: dict[str, str]) -> Language:
    """`extra_roles` lists node types by role, and overrides the common ones."""
    roles: dict[str, str] = {}
    for table in (_COMMON_ROLES, extra_roles):
        for role, kinds in table.items():
            roles |= dict.fromkeys(kinds.split(), role)
    return Language(module, frozenset(keywords.split()), roles, ("{}", *wrappers))


_COMMON_ROLES = {
    "block": "root block statement_block compound_statement else_clause finally_clause class_body "
    "declaration_list field_declaration_list constructor_body global_statement",
    "statement": "expression_statement",
    "transparent": "parenthesized_expression condition_clause argument",
    "variable": "identifier",
    "assign": "assignment_expression variable_declarator",
    "update": "update_expression",
    "branch": "if_statement conditional_expression ternary_expression",
    "switch": "switch_statement switch_expression",
    "try": "try_statement",
    "loop": "while_statement for_statement do_statement",
    "exit": "return_statement throw_statement",
    "break": "break_statement continue_statement",
    "goto": "goto_statement",
    "call": "call_expression",
}
# A loop over a collection names its variable and the collection by these fields.
TARGET_FIELDS = ("left", "name", "declarator", "alias", "pattern")
SOURCE_FIELDS = ("right", "value")
OBJECT_FIELDS = ("object", "expression", "argument", "value", "array")
ARGUMENT_LISTS = frozenset({"argument_list", "arguments", "bracketed_argument_list"})
STRINGS = frozenset(
    {"string", "string_literal", "character_literal", "char_literal", "verbatim_string_literal"}
)
CASES = frozenset(
    {"switch_block_statement_group", "switch_rule", "switch_section", "switch_case", "switch_default"}
    | {"case_statement", "case_clause", "switch_expression_arm"}
)
HANDLERS = frozenset({"except_clause", "catch_clause"})
# Types of node that differ only by where the code stands.
KIND_ALIASES = {"local_function_statement": "method_declaration"}

_C_KEYWORDS = "break case catch class const continue default do else false finally for if new return static "
_C_KEYWORDS += "switch this throw true try void while "
_TYPED_KEYWORDS = (
    _C_KEYWORDS + "char double enum float goto int long private protected public short volatile "
)
_IN_CLASS = "class _ {{\n{}\n}}"
_WITH_SEMICOLON = "{}\n;"

LANGUAGES = {
    "python": _language(
        "tree_sitter_python",
        "False None True and as assert async await break class continue def del elif else except finally for "
        "from global if import in is lambda nonlocal not or pass raise return try while with yield",
        (),
        {
            "assign": "assignment augmented_assignment named_expression",
            "alias": "as_pattern",
            "branch": "elif_clause",
            "switch": "match_statement",
            "for_each": "for_statement",
            "comprehension": "list_comprehension set_comprehension dictionary_comprehension "
            "generator_expression",
            "function": "function_definition lambda",
            "class": "class_definition",
            "exit": "raise_statement",
            "call": "call",
            "member": "attribute",
            "index": "subscript",
            "keyword": "keyword_argument",
            "scope": "with_statement",
        },
    ),
    "java": _language(
        "tree_sitter_java",
        _TYPED_KEYWORDS
        + "abstract assert boolean byte extends final implements import instanceof interface native null "
        "package strictfp super synchronized throws transient var",
        (_IN_CLASS, _WITH_SEMICOLON),
        {
            "assign": "resource",
            "try": "try_with_resources_statement",
            "for_each": "enhanced_for_statement",
            "function": "method_declaration constructor_declaration lambda_expression",
            "class": "class_declaration",
            "call": "method_invocation",
            "member": "field_access",
            "index": "array_access",
            "variable": "this",
            "declare": "catch_formal_parameter",
            "scope": "synchronized_statement",
        },
    ),
    "csharp": _language(
        "tree_sitter_c_sharp",
        _TYPED_KEYWORDS
        + "abstract as async await base bool byte checked decimal delegate event explicit extern fixed "
        "foreach get implicit in interface internal is lock namespace null object operator out override "
        "params readonly ref sbyte sealed set sizeof stackalloc string struct typeof uint ulong unchecked "
        "unsafe ushort using var virtual yield",
        (_IN_CLASS, _WITH_SEMICOLON),
        {
            "update": "postfix_unary_expression prefix_unary_expression",
            "for_each": "foreach_statement",
            "function": "method_declaration constructor_declaration lambda_expression accessor_declaration",
            "class": "class_declaration struct_declaration",
            "call": "invocation_expression",
            "member": "member_access_expression",
            "index": "element_access_expression",
            "variable": "this implicit_parameter",
            "declare": "catch_declaration declaration_expression declaration_pattern",
            "scope": "using_statement lock_statement",
        },
    ),
    "javascript": _language(
        "tree_sitter_javascript",
        _C_KEYWORDS
        + "async await debugger delete export extends function import in instanceof let null of super "
        "typeof undefined var with yield",
        (_IN_CLASS,),
        {
            "assign": "augmented_assignment_expression",
            "for_each": "for_in_statement",
            "function": "function_declaration function_expression arrow_function method_definition "
            "generator_function_declaration",
            "class": "class_declaration",
            "member": "member_expression",
            "index": "subscript_expression",
            "variable": "this shorthand_property_identifier shorthand_property_identifier_pattern",
        },
    ),
    "cpp": _language(
        "tree_sitter_cpp",
        _TYPED_KEYWORDS
        + "auto bool const_cast constexpr decltype delete dynamic_cast explicit extern friend inline "
        "mutable namespace noexcept nullptr operator override reinterpret_cast signed sizeof static_assert "
        "static_cast struct template typedef typename union unsigned using virtual",
        (_WITH_SEMICOLON, _IN_CLASS + ";"),
        {
            "assign": "init_declarator",
            "for_each": "for_range_loop",
            "function": "function_definition lambda_expression",
            "class": "class_specifier struct_specifier",
            "member": "field_expression",
            "index": "subscript_expression",
            "variable": "this",
            "declare": "declaration parameter_declaration",
        },
    ),
}
