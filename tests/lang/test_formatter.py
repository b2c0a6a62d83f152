import pytest

from axon.errors import ProjectError
from axon.lang import format_source
from tests.lang.samples import EVERYTHING

MESSY = """\ufeff

// about A\r
agent   A\r
{ goal :"x"   # why\r
\ttools:[ files ,bank . charge, ] max_cost:1.50


  # last
}  type T{a:List< Int( -1 .. 1 )? >b:String}
memory M {

}
flow F( n:Int )->Int{
let a=-n*( 2- -1 )  a=a+
1
if(a>1){return a}
else{step S{G( [a,1],{b:a,c:2} )output:Int}
}
return 0}"""


def test_layout(snapshot):
    assert format_source(MESSY) == snapshot


def test_a_tidy_file_stays_as_it_is():
    assert format_source(EVERYTHING) == EVERYTHING
    assert format_source("") == ""


def test_a_syntax_error_is_refused_with_its_place():
    with pytest.raises(ProjectError, match=r"a\.axon:1:9"):
        format_source("agent A {", "a.axon")
